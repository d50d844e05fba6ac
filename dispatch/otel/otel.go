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
	"net"
	"strconv"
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
// a send until it is queued, and a stream until it ends. If next has a method
// Address() string, as a client, a registry's proxy and dispatch's wrappers of them
// do, they name that server.
func (t *Telemetry) Target(next dispatch.Target) dispatch.Target {
	var server []attribute.KeyValue
	if next, ok := next.(interface{ Address() string }); ok {
		server = addressOf(next.Address(), semconv.ServerAddressKey, semconv.ServerPortKey)
	}
	return dispatch.Intercept(next, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) (err error) {
		kind := trace.SpanKindClient
		if call.OneWay {
			kind = trace.SpanKindProducer
		}
		ctx, m := t.begin(ctx, call.Method, kind, time.Now(), server)
		if m.span.IsRecording() {
			bridge.OnSent(call, m.setPeer)
		}
		headers := propagation.MapCarrier{}
		t.propagator.Inject(ctx, headers)
		for name, value := range headers {
			call.SetHeader(name, value)
		}
		defer func() {
			stream := bridge.Stream(call)
			if err != nil || stream == nil {
				m.endAtClient(err)
				return
			}
			stream.OnDone(func() { m.endAtClient(bridge.StreamError(stream)) })
		}()
		err = dispatch.Internal // stands if next panics
		return next.Do(ctx, call)
	})
}

// Intercept is the dispatch.Interceptor for a service. Its span and measurement
// last from the call's arrival until the answer, or the end of a stream.
func (t *Telemetry) Intercept(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
	kind := trace.SpanKindServer
	if info.OneWay {
		kind = trace.SpanKindConsumer
	}
	ctx, m := t.begin(t.propagator.Extract(ctx, propagation.MapCarrier(info.Headers)), info.Method, kind, info.Received, nil)
	if m.span.IsRecording() {
		m.setPeer(info.Peer.Addr)
		m.setAddress(info.Peer.ServerAddr, semconv.ServerAddressKey, semconv.ServerPortKey)
	}
	return dispatch.Follow(ctx, next, m.endAtServer)
}

// measurement is the span and the duration of one call.
type measurement struct {
	*Telemetry
	span   trace.Span
	start  time.Time
	labels []attribute.KeyValue
}

func (t *Telemetry) begin(ctx context.Context, sig *dispatch.Signature, kind trace.SpanKind, start time.Time, server []attribute.KeyValue) (context.Context, *measurement) {
	method := methodOf(sig)
	labels := append(make([]attribute.KeyValue, 0, 6), semconv.RPCSystemNameKey.String("stagecoach"), method)
	labels = append(labels, server...)
	ctx, span := t.tracer.Start(ctx, method.Value.AsString(), trace.WithSpanKind(kind), trace.WithTimestamp(start), trace.WithAttributes(labels...))
	return ctx, &measurement{t, span, start, labels}
}

func (m *measurement) setPeer(addr net.Addr) {
	m.setAddress(addr, semconv.NetworkPeerAddressKey, semconv.NetworkPeerPortKey)
}

// setAddress leaves the metrics alone, where each address would add a series.
func (m *measurement) setAddress(addr net.Addr, hostKey, portKey attribute.Key) {
	if addr != nil {
		m.span.SetAttributes(addressOf(addr.String(), hostKey, portKey)...)
	}
}

func (m *measurement) endAtClient(err error) { m.end(m.client, err, err != nil) }

// endAtServer does not count what the caller did wrong as an error.
func (m *measurement) endAtServer(err error) {
	m.end(m.server, err, err != nil && !codeOf(err).CallersFault())
}

func (m *measurement) end(duration metric.Float64Histogram, err error, failed bool) {
	now, status := time.Now(), statusOf(err)
	labels := append(m.labels, semconv.RPCResponseStatusCodeKey.String(status))
	if failed {
		labels = append(labels, semconv.ErrorTypeKey.String(status))
		// An OTLP exporter drops a whole batch for one text that is not UTF-8.
		m.span.SetStatus(codes.Error, strings.ToValidUTF8(fmt.Sprintf("%.500v", err), "\uFFFD"))
	}
	// A later end runs off the handler, so it keeps to the span and leaves the call's context alone.
	duration.Record(trace.ContextWithSpan(context.Background(), m.span), now.Sub(m.start).Seconds(), metric.WithAttributes(labels...))
	m.span.SetAttributes(labels[len(m.labels):]...)
	m.span.End(trace.WithTimestamp(now))
}

func methodOf(sig *dispatch.Signature) attribute.KeyValue {
	return semconv.RPCMethodKey.String(sig.Protocol.Name + "/" + sig.Name)
}

// addressOf splits host:port. The path of a Unix socket and a name in a registry have no port.
func addressOf(address string, hostKey, portKey attribute.Key) []attribute.KeyValue {
	address, isPath := strings.CutPrefix(address, "unix:")
	host, digits, _ := net.SplitHostPort(address)
	port, err := strconv.Atoi(digits)
	switch {
	case address == "" || address == "@": // the client of a Unix socket has no name
		return nil
	case isPath || err != nil:
		return []attribute.KeyValue{hostKey.String(address)}
	}
	return []attribute.KeyValue{hostKey.String(cmp.Or(host, "localhost")), portKey.Int(port)}
}

func codeOf(err error) dispatch.Code {
	return bridge.Flatten(err, dispatch.Application, dispatch.Unknown).Code
}

// statusOf returns a code's name, such as DEADLINE_EXCEEDED.
func statusOf(err error) string {
	if err == nil {
		return "OK"
	}
	name := codeOf(err).Error()
	if strings.ContainsAny(name, "0123456789") { // a peer made the code up, so it has only a number
		return "_OTHER"
	}
	return strings.ToUpper(strings.ReplaceAll(name, " ", "_"))
}
