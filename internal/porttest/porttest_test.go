package porttest_test

import (
	"net"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/internal/porttest"
)

func TestAReservedPortGoesOnlyToAServerThatNamesIt(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems choose ports in their own ways")
	}
	listen := func(address string) string {
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		defer listener.Close()
		return listener.Addr().String()
	}
	reserved := make(map[string]bool)
	for range 50 {
		address, err := porttest.Reserve()
		require.NoError(t, err)
		reserved[address] = true
	}
	for range 2000 { // of 50 ports that were merely free, some would come up
		require.False(t, reserved[listen("127.0.0.1:0")])
	}
	for address := range reserved {
		require.Equal(t, address, listen(address))
	}
}
