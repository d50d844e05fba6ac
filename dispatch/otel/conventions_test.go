package otel_test

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
)

func attributesOf(span sdktrace.ReadOnlySpan) map[attribute.Key]any {
	all := make(map[attribute.Key]any)
	for _, a := range span.Attributes() {
		all[a.Key] = a.Value.AsInterface()
	}
	return all
}

func TestSpansHaveTheAttributesOfTheConventions(t *testing.T) {
	w := newWorld(t)
	_, err := fail.Call(t.Context(), w.traced, int(dispatch.Invalid))
	require.ErrorIs(t, err, dispatch.Invalid)
	spans := w.await(t, 2)

	client, port := spans[trace.SpanKindClient], int64(netip.MustParseAddrPort(w.bare.Address()).Port())
	assert.Equal(t, codes.Error, client.Status().Code)
	assert.Equal(t, map[attribute.Key]any{
		"rpc.system.name": "stagecoach", "rpc.method": "Shop/fail", "rpc.response.status_code": "INVALID", "error.type": "INVALID",
		"server.address": "127.0.0.1", "server.port": port, "network.peer.address": "127.0.0.1", "network.peer.port": port,
	}, attributesOf(client))

	server := attributesOf(spans[trace.SpanKindServer])
	assert.Equal(t, codes.Unset, spans[trace.SpanKindServer].Status().Code, "a caller's mistake is no error of the server")
	assert.Positive(t, server["network.peer.port"])
	delete(server, "network.peer.port")
	assert.Equal(t, map[attribute.Key]any{
		"rpc.system.name": "stagecoach", "rpc.method": "Shop/fail", "rpc.response.status_code": "INVALID", "network.peer.address": "127.0.0.1",
		"server.address": "127.0.0.1", "server.port": port,
	}, server)
}

func TestAClientSpanLastsUntilItsStreamEnds(t *testing.T) {
	feed := dispatch.NewStream[string, string](shop, "feed")
	for _, status := range []string{"OK", "APPLICATION_ERROR", "CANCELED"} {
		for _, remote := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				w, sys := instrument(t), actortest.NewSystem(t)
				ctx, leave := context.WithCancel(t.Context())
				defer leave()
				service, err := dispatch.Pool(sys, dispatch.Spec{}, feed.Handle(func(ctx context.Context, _ string, _ *dispatch.Sender[string]) error {
					time.Sleep(2 * time.Second)
					switch status {
					case "OK":
						return nil
					case "CANCELED":
						leave()
						<-ctx.Done()
						return ctx.Err()
					}
					return errors.New("the disk failed")
				}))
				require.NoError(t, err)
				var target dispatch.Target = service
				if remote {
					target = conntest.Remote(t, sys, service)
				}
				_, err = feed.Open(ctx, w.telemetry.Target(target), "") // and nobody reads it
				require.NoError(t, err)

				span := w.await(t, 1)[trace.SpanKindClient]
				assert.Equal(t, 2*time.Second, span.EndTime().Sub(span.StartTime()))
				assert.Equal(t, status, attributesOf(span)["rpc.response.status_code"])
				assert.Equal(t, remote, attributesOf(span)["network.peer.address"] != nil)
				assert.Equal(t, status != "OK", span.Status().Code == codes.Error)
			})
		}
	}
}

func TestAServerSpanIncludesTheTimeInTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := instrument(t)
		spec := dispatch.Spec{Handlers: 1, Interceptors: []dispatch.Interceptor{w.telemetry.Intercept}}
		service, err := dispatch.Pool(actortest.NewSystem(t), spec,
			order.Handle(func(context.Context, string) (string, error) { time.Sleep(time.Second); return "", nil }))
		require.NoError(t, err)
		require.NoError(t, errors.Join(order.Send(t.Context(), service, ""), order.Send(t.Context(), service, "")))
		second := w.await(t, 2)[trace.SpanKindConsumer]
		assert.Equal(t, 2*time.Second, second.EndTime().Sub(second.StartTime()))
	})
}

func TestAClientSpanNamesItsServerThroughWrappers(t *testing.T) {
	w := newWorld(t)
	pass := func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error { return next.Do(ctx, call) }
	wrapped := dispatch.Key(dispatch.Named(dispatch.Intercept(w.bare, pass), "nobody"), "key")
	_, _ = ship.Call(t.Context(), w.telemetry.Target(wrapped), "")
	assert.Equal(t, "127.0.0.1", attributesOf(w.await(t, 1)[trace.SpanKindClient])["server.address"])
}

// OTLP cannot carry other text, and its exporters would drop the whole batch of spans.
func TestASpansStatusIsUTF8(t *testing.T) {
	w := instrument(t)
	service, err := dispatch.Pool(actortest.NewSystem(t), dispatch.Spec{Interceptors: []dispatch.Interceptor{w.telemetry.Intercept}},
		order.Handle(func(_ context.Context, item string) (string, error) { return "", errors.New("no " + item) }))
	require.NoError(t, err)
	_, _ = order.Call(t.Context(), w.telemetry.Target(service), "caf\xe9")
	for _, span := range w.await(t, 2) {
		assert.Contains(t, span.Status().Description, "no caf\uFFFD")
	}
}
