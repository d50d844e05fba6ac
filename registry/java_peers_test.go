//go:build unix

package registry_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest/javapeer"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
	"github.com/stagecoach/stagecoach/registry"
)

func TestRealJavaServerIsEjectedWhileFrozen(t *testing.T) {
	javapeer.Require(t)
	hbaseEcho := dispatch.NewMethod[text, text](dispatch.Protocol{Name: "EchoService", Codec: protobuf.Codec}, "Echo")
	for _, c := range []struct {
		program javapeer.Program
		args    []string
		wire    conn.Wire
		call    func(context.Context, dispatch.Target) error
	}{
		{javapeer.Echo, []string{javapeer.Quick, "server", "0"}, hadoop.Wire{}, func(ctx context.Context, to dispatch.Target) error {
			_, err := echo.Hello.Call(ctx, to, new("Ada"))
			return err
		}},
		{javapeer.HBaseEcho, []string{javapeer.Quick, "server"}, hbase.Wire{Service: "EchoService"}, func(ctx context.Context, to dispatch.Target) error {
			_, err := hbaseEcho.Call(ctx, to, wrapperspb.String("Ada"))
			return err
		}},
	} {
		t.Run(string(c.program), func(t *testing.T) {
			java, err := c.program.Serve(c.args...)
			require.NoError(t, err)
			defer java.Close()
			cfg := registry.Config{Client: conn.ClientConfig{Wire: c.wire, PeerTimeout: 2 * time.Second}}
			proxy := must(registry.LookupIn(actortest.NewSystem(t), registry.Fixed(java.Addr), "echo", cfg))
			require.NoError(t, c.call(t.Context(), proxy))

			require.NoError(t, syscall.Kill(java.Pid(), syscall.SIGSTOP))
			require.EventuallyWithT(t, func(e *assert.CollectT) {
				assert.ErrorContains(e, c.call(within(t, 100*time.Millisecond), proxy), "no provider of echo is available")
			}, time.Minute, 10*time.Millisecond)
			require.NoError(t, syscall.Kill(java.Pid(), syscall.SIGCONT))
			assert.NoError(t, c.call(t.Context(), proxy))
		})
	}
}
