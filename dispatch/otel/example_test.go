package otel_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/dispatch/otel"
)

var SayHello = dispatch.NewMethod[string, string](dispatch.Protocol{Name: "HelloService", Version: 1}, "sayHello", dispatch.Idempotent)

func Example() {
	ctx := context.Background()
	sys := actor.NewSystem(actor.Config{})
	defer sys.Stop(ctx) //nolint:errcheck // The example is over.
	spans := tracetest.NewSpanRecorder()
	telemetry, err := otel.New(otel.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
	if err != nil {
		log.Fatal(err)
	}
	hello, err := dispatch.Pool(sys, dispatch.Spec{Interceptors: []dispatch.Interceptor{telemetry.Intercept}},
		SayHello.Handle(func(_ context.Context, name string) (string, error) { return "Hello " + name, nil }))
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(SayHello.Call(ctx, telemetry.Target(hello), "Jack"))
	for _, span := range spans.Started() {
		fmt.Println(span.SpanKind(), span.Name(), "has a parent:", span.Parent().IsValid())
	}
	// Output:
	// Hello Jack <nil>
	// client HelloService/sayHello has a parent: false
	// server HelloService/sayHello has a parent: true
}
