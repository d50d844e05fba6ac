package hadoop_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/wiretest"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

func FuzzServer(f *testing.F) {
	service, err := echo.Start(actortest.NewSystem(f))
	require.NoError(f, err)
	table, err := bridge.NewTable(service)
	require.NoError(f, err)
	for _, name := range []string{"pb-context", "pb-meta", "w-meta", "w-types", "sasl-fallback-simple"} {
		seed, _ := capture(f, name)
		require.Positive(f, wiretest.Server(f, echo.Wire, table, seed), name)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		wiretest.Server(t, echo.Wire, table, data)
		require.Zero(t, wiretest.Server(t, hadoop.Wire{Security: wiretest.Tokens}, table, data))
	})
}

func FuzzClient(f *testing.F) {
	wire := hadoop.Wire{User: "alice"}
	offer := javarpc.AppendBytes(javarpc.AppendInt(nil, 2, 1), 4, javarpc.AppendBytes(nil, 1, "SIMPLE"))
	for _, name := range []string{"pb-ok", "pb-error", "backoff", "sasl-simple-refused"} {
		_, replies := capture(f, name)
		seed := append(saslReply(offer), replies...)
		require.Positive(f, wiretest.Client(f, wire, seed), name)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		wiretest.Client(t, wire, data)
		require.Zero(t, wiretest.Client(t, hadoop.Wire{Security: wiretest.Tokens}, data))
	})
}
