package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/registry"
)

func TestStoryFailsNoCallUntilBothProvidersAreDead(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), nil, &out))
	acts := strings.Split(out.String(), "# ")[1:]
	require.Len(t, acts, 4)
	for i, providers := range []int{2, 1, 2} {
		seen := make(map[string]bool)
		for _, line := range strings.Split(strings.TrimSpace(acts[i]), "\n")[1:] {
			assert.Regexp(t, `^ok 127\.0\.0\.1:\d+$`, line)
			seen[line] = true
		}
		assert.Len(t, seen, providers, acts[i])
	}
	assert.Regexp(t, `^Both die.*\n(failed .*HelloService.*\n){3}giving up .*no provider of HelloService`, acts[3])
}

func TestConsumerCallsTheProviderAndGivesUpWithoutIt(t *testing.T) {
	sys := actortest.NewSystem(t)
	names, err := registry.Host(sys, registry.HostConfig{})
	require.NoError(t, err)
	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, names)
	require.NoError(t, err)
	url := "stagecoach://" + server.Addr().String()

	ctx, stopProvider := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, []string{"provider", "-registry", url, "-listen", "127.0.0.1:0"}, t.Output())
	}()
	var out strings.Builder
	assert.NoError(t, run(t.Context(), []string{"consumer", "-registry", url, "-every", "5ms", "-for", "100ms"}, &out))
	assert.Regexp(t, `^(ok 127\.0\.0\.1:\d+\n)+$`, out.String())

	stopProvider()
	require.NoError(t, <-ended)
	out.Reset()
	err = run(t.Context(), []string{"consumer", "-registry", url, "-every", "5ms", "-timeout", "50ms"}, &out)
	assert.ErrorContains(t, err, "no provider of HelloService")
	assert.Regexp(t, `^(failed .*\n){2}$`, out.String())
}

func TestUnknownCommandIsRefused(t *testing.T) {
	assert.ErrorContains(t, run(t.Context(), []string{"serve"}, t.Output()), "use provider or consumer")
}
