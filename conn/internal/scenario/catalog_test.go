package scenario

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
)

var catalogName = dispatch.NewMethod[struct{}, string](dispatch.Protocol{Name: "Plugin", Version: 1}, "name")

func (k *kit) plugin(name string) *dispatch.Service {
	service, err := dispatch.Pool(k.sys, dispatch.Spec{}, catalogName.Handle(func(context.Context, struct{}) (string, error) { return name, nil }))
	require.NoError(k, err)
	return service
}

func (k *kit) pluginIs(client *conn.Client, want string) {
	k.Helper()
	name, err := catalogName.Call(k.Context(), client, struct{}{})
	require.NoError(k, err)
	assert.Equal(k, want, name)
}

func TestAnOpenConnectionSeesServicesComeAndGo(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, client := k.pair()
		first, second := k.plugin("first"), k.plugin("second")
		_, err := catalogName.Call(k.Context(), client, struct{}{})
		k.failed(err, dispatch.UnknownService, dispatch.NotRun, "Plugin")

		require.NoError(k, server.Add(first))
		k.pluginIs(client, "first")
		require.ErrorContains(k, server.Add(second), "handled twice")
		require.ErrorContains(k, server.Add(nil), "nil")
		require.ErrorContains(k, server.Remove(first, second), "service 2")
		k.pluginIs(client, "first")

		require.NoError(k, server.Remove(first))
		_, err = catalogName.Call(k.Context(), client, struct{}{})
		k.failed(err, dispatch.UnknownService, dispatch.NotRun, "Plugin")
		_, err = inspect.Check.Call(k.Context(), client, "Plugin")
		require.ErrorIs(k, err, dispatch.UnknownService)

		require.NoError(k, server.Add(second))
		k.pluginIs(client, "second")
		methods, err := inspect.Describe.Call(k.Context(), client, struct{}{})
		require.NoError(k, err)
		assert.True(k, slices.ContainsFunc(methods, func(s inspect.Signature) bool { return s.Protocol == "Plugin" }))
		assert.EqualValues(k, 1, k.dials.Load())

		require.NoError(k, server.Stop(k.Context()))
		require.ErrorContains(k, server.Add(first), "has ended")
	})
}

func TestABusyConnectionLetsGoOfServicesThatHaveEnded(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, client := k.pair()
		busy := k.sleeping(k.Context(), client, 10*time.Second)
		var plugins []weak.Pointer[dispatch.Service]
		for range 3 {
			plugin := k.plugin("brief")
			plugins = append(plugins, weak.Make(plugin))
			require.NoError(k, server.Add(plugin))
			k.pluginIs(client, "brief")
			require.NoError(k, server.Remove(plugin))
			require.NoError(k, plugin.Stop(k.Context()))
		}

		time.Sleep(5 * time.Second) // for the connection to trim its account
		runtime.GC()
		assert.True(k, plugins[0].Value() == nil, "the first service is still in memory")
		require.NoError(k, <-busy)
	})
}

func TestRemoveLetsAdmittedCallsFinish(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, client := k.pair()
		running := k.sleeping(k.Context(), client, time.Second)
		synctest.Wait()
		require.NoError(k, server.Remove(k.services...))
		require.NoError(k, <-running)
	})
}

func TestAServerIsHealthyWhileAnyServiceRuns(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, err := conn.Serve(k.sys, k.network.Listen(kitAddress), conn.ServerConfig{})
		require.NoError(k, err)
		client := k.client(conn.ClientConfig{})
		check := func(name string) error {
			_, err := inspect.Check.Call(k.Context(), client, name)
			return err
		}
		require.ErrorIs(k, check(""), dispatch.Unavailable)

		first := k.plugin("first")
		require.NoError(k, server.Add(first))
		require.NoError(k, first.Stop(k.Context()))
		require.ErrorIs(k, check(""), dispatch.Unavailable)

		require.NoError(k, server.Add(k.services...))
		require.NoError(k, check(""))
		require.ErrorIs(k, check("Plugin"), dispatch.Unavailable)

		require.NoError(k, server.Add(k.plugin("second")), "it takes the place of the one that has ended")
		require.NoError(k, check("Plugin"))
		k.pluginIs(client, "second")
	})
}
