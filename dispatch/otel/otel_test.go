package otel_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/dispatch/otel"
)

var (
	shop  = dispatch.Protocol{Name: "Shop", Version: 1}
	order = dispatch.NewMethod[string, string](shop, "order")
	ship  = dispatch.NewMethod[string, string](shop, "ship")
	fail  = dispatch.NewMethod[int, string](shop, "fail")
)

type world struct {
	spans     *tracetest.SpanRecorder
	reader    *metric.ManualReader
	telemetry *otel.Telemetry
	service   *dispatch.Service
	bare      *conn.Client
	traced    dispatch.Target
}

func instrument(t *testing.T) *world {
	w := &world{spans: tracetest.NewSpanRecorder(), reader: metric.NewManualReader()}
	var err error
	w.telemetry, err = otel.New(otel.Config{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(w.spans)),
		MeterProvider:  metric.NewMeterProvider(metric.WithReader(w.reader)),
	})
	require.NoError(t, err)
	return w
}

func newWorld(t *testing.T) *world {
	w, sys := instrument(t), actortest.NewSystem(t)
	var err error
	w.service, err = dispatch.Pool(sys, dispatch.Spec{Interceptors: []dispatch.Interceptor{w.telemetry.Intercept}},
		order.Handle(func(ctx context.Context, item string) (string, error) { return "", ship.Send(ctx, w.traced, item) }),
		ship.Handle(func(context.Context, string) (string, error) { return "", nil }),
		fail.Handle(func(_ context.Context, code int) (string, error) {
			if code == 0 {
				panic("boom")
			}
			return "", fmt.Errorf("%w: %w", dispatch.Code(code), dispatch.Kind(fmt.Sprint("kind", code)))
		}))
	require.NoError(t, err)
	server, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, w.service)
	require.NoError(t, err)
	w.bare, err = conn.Dial(sys, server.Addr().String(), conn.ClientConfig{})
	require.NoError(t, err)
	w.traced = w.telemetry.Target(w.bare)
	return w
}

func (w *world) await(t *testing.T, n int) map[trace.SpanKind]sdktrace.ReadOnlySpan {
	require.Eventually(t, func() bool { return len(w.spans.Ended()) == n }, 10*time.Second, time.Millisecond)
	spans := make(map[trace.SpanKind]sdktrace.ReadOnlySpan)
	for _, s := range w.spans.Ended() {
		spans[s.SpanKind()] = s
	}
	return spans
}

// series returns each metric's counts or values, by their labels.
func (w *world) series(t *testing.T) map[string]map[string]int64 {
	var data metricdata.ResourceMetrics
	require.NoError(t, w.reader.Collect(t.Context(), &data))
	all := make(map[string]map[string]int64)
	for _, m := range data.ScopeMetrics[0].Metrics {
		all[m.Name] = make(map[string]int64)
		switch d := m.Data.(type) {
		case metricdata.Histogram[float64]:
			for _, p := range d.DataPoints {
				all[m.Name][p.Attributes.Encoded(attribute.DefaultEncoder())] = int64(p.Count)
			}
		case metricdata.Sum[int64]:
			for _, p := range d.DataPoints {
				all[m.Name][p.Attributes.Encoded(attribute.DefaultEncoder())] = p.Value
			}
		}
	}
	return all
}

func TestATraceContinuesAcrossACallAndASend(t *testing.T) {
	w := newWorld(t)
	_, err := order.Call(t.Context(), w.traced, "tea")
	require.NoError(t, err)

	spans := w.await(t, 4)
	chain := []trace.SpanKind{trace.SpanKindClient, trace.SpanKindServer, trace.SpanKindProducer, trace.SpanKindConsumer}
	for i, kind := range chain[1:] {
		assert.Equal(t, spans[chain[i]].SpanContext().SpanID(), spans[kind].Parent().SpanID(), kind)
		assert.Equal(t, spans[chain[0]].SpanContext().TraceID(), spans[kind].SpanContext().TraceID(), kind)
	}
	assert.Equal(t, "Shop/order", spans[trace.SpanKindServer].Name())
	assert.Equal(t, "Shop/ship", spans[trace.SpanKindConsumer].Name())
	assert.EqualValues(t, 1, w.series(t)["rpc.server.call.duration"]["rpc.method=Shop/order,rpc.response.status_code=OK,rpc.system.name=stagecoach"])
}

func TestAPanicEndsItsSpanAsAnError(t *testing.T) {
	w := newWorld(t)
	_, err := fail.Call(t.Context(), w.traced, 0)
	require.ErrorIs(t, err, dispatch.Internal)
	for _, span := range w.await(t, 2) {
		assert.Equal(t, codes.Error, span.Status().Code)
		assert.Contains(t, span.Attributes(), attribute.String("error.type", "INTERNAL_ERROR"))
	}
}

func TestAPeerCannotAddLabels(t *testing.T) {
	w := newWorld(t)
	for i := 100; i < 150; i++ {
		name := fmt.Sprint("name", i)
		ctx := dispatch.WithHeader(t.Context(), "traceparent", name)
		_, err := dispatch.NewMethod[string, string](shop, name).Call(ctx, w.bare, "")
		require.ErrorIs(t, err, dispatch.UnknownMethod)
		_, err = fail.Call(ctx, dispatch.Key(w.traced, name), i)
		require.ErrorIs(t, err, dispatch.Code(i))
	}
	const labels = "error.type=_OTHER,rpc.method=Shop/fail,rpc.response.status_code=_OTHER,rpc.system.name=stagecoach"
	server := ",server.address=" + strings.Replace(w.bare.Address(), ":", ",server.port=", 1)
	assert.Equal(t, map[string]map[string]int64{"rpc.client.call.duration": {labels + server: 50}, "rpc.server.call.duration": {labels: 50}}, w.series(t))
}

func TestWatchReportsQueuesAndRefusals(t *testing.T) {
	w := newWorld(t)
	service, err := dispatch.Pool(actortest.NewSystem(t), dispatch.Spec{Handlers: 1, Queue: 2},
		order.Handle(func(ctx context.Context, _ string) (string, error) { <-ctx.Done(); return "", nil }))
	require.NoError(t, err)
	_, err = w.telemetry.Watch("slow", service)
	require.NoError(t, err)
	for range 4 {
		go order.Call(t.Context(), service, "") //nolint:errcheck // The metrics count the outcomes.
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		series := w.series(t)
		assert.EqualValues(c, 1, series["stagecoach.service.busy"]["stagecoach.service=slow"])
		assert.EqualValues(c, 2, series["stagecoach.service.queued"]["stagecoach.lane=normal,stagecoach.service=slow"])
		assert.EqualValues(c, 1, series["stagecoach.service.refused"]["rpc.method=Shop/order,stagecoach.service=slow"])
	}, 10*time.Second, 10*time.Millisecond)
}

func TestAServerSpanLastsUntilALaterAnswer(t *testing.T) {
	feed := dispatch.NewStream[string, string](shop, "feed")
	// Each request names the status that it ends with, two seconds on.
	start := func(in *dispatch.Instance) (dispatch.Routes, error) { //nolint:unparam // Spawn takes this type.
		end := func(status string, answer func(error)) {
			in.After(2*time.Second, func(context.Context) error {
				switch status {
				case "OK":
					answer(nil)
					answer(dispatch.Denied) // only the first counts
				case "OVERLOADED":
					answer(dispatch.Overloaded)
				case "UNAVAILABLE":
					panic("boom")
				}
				return nil
			})
		}
		return dispatch.Routes{
			order.HandleLater(func(_ context.Context, status string, reply actor.Reply[string]) {
				end(status, func(err error) {
					if err != nil {
						reply.Fail(err)
					}
					reply.Send("")
				})
			}),
			feed.HandleLater(func(_ context.Context, status string, out *dispatch.Sender[string]) error {
				end(status, out.Close)
				return nil
			}),
		}, nil
	}
	for _, status := range []string{"OK", "OVERLOADED", "UNAVAILABLE", "CANCELED"} {
		for _, way := range []struct{ remote, stream bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
			t.Run(fmt.Sprint(status, way), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					w, sys := instrument(t), actortest.NewSystem(t)
					service, err := dispatch.Spawn(sys, dispatch.Spec{Interceptors: []dispatch.Interceptor{w.telemetry.Intercept}}, start)
					require.NoError(t, err)
					var target dispatch.Target = service
					if way.remote {
						target = conntest.Remote(t, sys, service)
					}
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					if status == "CANCELED" {
						time.AfterFunc(2*time.Second, cancel)
					}
					method := "order"
					target = w.telemetry.Target(target)
					if way.stream {
						method = "feed"
						_, err = feed.Open(ctx, target, status)
						require.NoError(t, err)
					} else {
						_, err = order.Call(ctx, target, status)
						require.Equal(t, status == "OK", err == nil)
					}
					time.Sleep(3 * time.Second)

					spans := w.await(t, 2)
					span := spans[trace.SpanKindServer]
					assert.Equal(t, spans[trace.SpanKindClient].SpanContext().SpanID(), span.Parent().SpanID())
					assert.Equal(t, 2*time.Second, span.EndTime().Sub(span.StartTime()))
					labels := fmt.Sprintf("rpc.method=Shop/%s,rpc.response.status_code=%s,rpc.system.name=stagecoach", method, status)
					if status != "OK" && status != "CANCELED" {
						labels = "error.type=" + status + "," + labels
					}
					assert.Equal(t, map[string]int64{labels: 1}, w.series(t)["rpc.server.call.duration"])
				})
			})
		}
	}
}
