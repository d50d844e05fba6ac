package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/dispatch"
)

// These stand for generated messages. Every gRPC client has them already.
type (
	Text   = wrapperspb.StringValue
	Number = wrapperspb.Int32Value
)

var (
	Greeter   = dispatch.Protocol{Name: "example.Greeter", Version: 1, Codec: protobuf.Codec}
	SayHello  = dispatch.NewMethod[*Text, *Text](Greeter, "SayHello", dispatch.Idempotent)
	Countdown = dispatch.NewStream[*Number, *Number](Greeter, "Countdown")
	Sum       = dispatch.NewDuplex[*Number, *Number](Greeter, "Sum") // a client stream: it answers once
)

// Stranger is an error whose fields reach the caller.
type Stranger struct{ Name string }

func (s Stranger) Error() string   { return "who is " + s.Name + "?" }
func (Stranger) ErrorKind() string { return "example.Stranger" }

func startGreeter(sys *actor.System) (*dispatch.Service, error) {
	return dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(sayHello), Countdown.Handle(countdown), Sum.Handle(sum))
}

func sayHello(_ context.Context, name *Text) (*Text, error) {
	if name.GetValue() == "Nobody" {
		return nil, fmt.Errorf("%w: %w", dispatch.NotFound, Stranger{name.GetValue()})
	}
	return wrapperspb.String("Hello " + name.GetValue()), nil
}

func countdown(ctx context.Context, from *Number, out *dispatch.Sender[*Number]) error {
	for n := from.GetValue(); n > 0; n-- {
		if err := out.Send(ctx, wrapperspb.Int32(n)); err != nil {
			return err
		}
	}
	return nil
}

func sum(ctx context.Context, in *dispatch.Receiver[*Number], out *dispatch.Sender[*Number]) error {
	var total int32
	for {
		n, err := in.Recv(ctx)
		if errors.Is(err, io.EOF) {
			return out.Send(ctx, wrapperspb.Int32(total))
		}
		if err != nil {
			return err
		}
		total += n.GetValue()
	}
}
