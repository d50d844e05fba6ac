package web

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/dispatch/otel"
)

func TestACallContinuesItsCallersTrace(t *testing.T) {
	r, spans := newRig(t, conn.ServerConfig{}), tracetest.NewSpanRecorder()
	telemetry, err := otel.New(otel.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
	require.NoError(t, err)
	r.add(dispatch.Spec{Name: "traced", Interceptors: []dispatch.Interceptor{telemetry.Intercept}}, r.routes()...)

	const trace, parent = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	got := r.post("/Shop/ping", "", serviceHeader, "traced", "Traceparent", "00-"+trace+"-"+parent+"-01", "Tracestate", "a=1")
	require.Equal(t, "{}", got.body)
	require.Eventually(t, func() bool { return len(spans.Ended()) == 1 }, time.Minute, time.Millisecond)
	span := spans.Ended()[0]
	assert.Equal(t, trace, span.SpanContext().TraceID().String())
	assert.Equal(t, parent, span.Parent().SpanID().String())
	assert.Equal(t, "a=1", span.SpanContext().TraceState().String())
}
