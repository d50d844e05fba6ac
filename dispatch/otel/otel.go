// Package otel reports calls to OpenTelemetry: traces that continue across calls
// and sends, and metrics under the semantic conventions for RPC.
//
// [New] returns a [Telemetry]. Wrap what a program calls in [Telemetry.Target], give
// each service [Telemetry.Intercept] as an interceptor, and have [Telemetry.Watch]
// report its queues. Calls are in otel.go, and queues in watch.go.
//
// Every label comes from the program's own declarations or from a fixed set, so
// no peer can add to their number.
package otel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/semconv/v1.43.0/rpcconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

const scope = "github.com/stagecoach/stagecoach/dispatch/otel"

// Config says where telemetry goes. The zero value uses the global providers.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Propagator carries a trace in a call's headers. The default is W3C Trace Context.
	Propagator propagation.TextMapPropagator
}

// Telemetry instruments targets and services. It is safe for any goroutine.
type Telemetry struct {
	tracer         trace.Tracer
	meter          metric.Meter
	propagator     propagation.TextMapPropagator
	client, server metric.Float64Histogram
}

// New creates the instruments.
func New(cfg Config) (*Telemetry, error) {
	t := &Telemetry{
		tracer:     cmp.Or(cfg.TracerProvider, global.GetTracerProvider()).Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		meter:      cmp.Or(cfg.MeterProvider, global.GetMeterProvider()).Meter(scope, metric.WithSchemaURL(semconv.SchemaURL)),
		propagator: cfg.Propagator,
	}
	if t.propagator == nil {
		t.propagator = propagation.TraceContext{}
	}
	client, clientErr := rpcconv.NewClientCallDuration(t.meter)
	server, serverErr := rpcconv.NewServerCallDuration(t.meter)
	if err := errors.Join(clientErr, serverErr); err != nil {
		return nil, fmt.Errorf("otel: %w", err)
	}
	t.client, t.server = client.Inst(), server.Inst()
	return t, nil
}

// Target returns next with a span and a measurement around each call. They cover
// a send until it is queued, and a stream until it is open.
func (t *Telemetry) Target(next dispatch.Target) dispatch.Target {
	return dispatch.Intercept(next, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
		kind := trace.SpanKindClient
		if call.OneWay {
			kind = trace.SpanKindProducer
		}
		ctx, end := t.begin(ctx, call.Method, kind, t.client)
		headers := propagation.MapCarrier{}
		t.propagator.Inject(ctx, headers)
		for name, value := range headers {
			call.SetHeader(name, value)
		}
		var err error = dispatch.Internal // stands if next panics
		defer func() { end(err) }()
		err = next.Do(ctx, call)
		return err
	})
}

// Intercept is the dispatch.Interceptor for a service. Its span and measurement
// last from the start of the handler until the answer, or the end of a stream.
func (t *Telemetry) Intercept(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
	kind := trace.SpanKindServer
	if info.OneWay {
		kind = trace.SpanKindConsumer
	}
	ctx, end := t.begin(t.propagator.Extract(ctx, propagation.MapCarrier(info.Headers)), info.Method, kind, t.server)
	return dispatch.Follow(ctx, next, end)
}

// begin starts a span and a measurement, and returns what ends both.
func (t *Telemetry) begin(ctx context.Context, sig *dispatch.Signature, kind trace.SpanKind, duration metric.Float64Histogram) (context.Context, func(error)) {
	method := methodOf(sig)
	labels := append(make([]attribute.KeyValue, 0, 4), semconv.RPCSystemNameKey.String("stagecoach"), method)
	ctx, span := t.tracer.Start(ctx, method.Value.AsString(), trace.WithSpanKind(kind), trace.WithAttributes(labels...))
	start := time.Now()
	return ctx, func(err error) {
		status := statusOf(err)
		labels = append(labels, semconv.RPCResponseStatusCodeKey.String(status))
		if err != nil {
			labels = append(labels, semconv.ErrorTypeKey.String(status))
			span.SetStatus(codes.Error, fmt.Sprintf("%.500v", err))
		}
		// A later end runs off the handler, so it keeps to the span and leaves the job's context alone.
		duration.Record(trace.ContextWithSpan(context.Background(), span), time.Since(start).Seconds(), metric.WithAttributes(labels...))
		span.SetAttributes(labels[2:]...)
		span.End()
	}
}

func methodOf(sig *dispatch.Signature) attribute.KeyValue {
	return semconv.RPCMethodKey.String(sig.Protocol.Name + "/" + sig.Name)
}

// statusOf returns a code's name, such as DEADLINE_EXCEEDED.
func statusOf(err error) string {
	if err == nil {
		return "OK"
	}
	code := bridge.Flatten(err, dispatch.Application, dispatch.Unknown).Code
	if code < dispatch.Application || code > dispatch.DataLoss { // a peer made it up
		return "_OTHER"
	}
	return strings.ToUpper(strings.ReplaceAll(code.Error(), " ", "_"))
}
