package hbase_test

import (
	"context"
	"fmt"
	"log"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/dispatch"
)

func Example() {
	type text = *wrapperspb.StringValue
	protocol := dispatch.Protocol{Name: "GreeterService", Codec: protobuf.Codec}
	greet := dispatch.NewMethod[text, text](protocol, "Greet")

	ctx, sys := context.Background(), actor.NewSystem(actor.Config{})
	service, err := dispatch.Pool(sys, dispatch.Spec{}, greet.Handle(func(_ context.Context, name text) (text, error) {
		return wrapperspb.String("Hello " + name.GetValue()), nil
	}))
	if err != nil {
		log.Fatal(err)
	}
	srv, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{Wires: []conn.Wire{conn.Native, hbase.Wire{}}}, service)
	if err != nil {
		log.Fatal(err)
	}
	peer, err := conn.Dial(sys, srv.Addr().String(), conn.ClientConfig{Wire: hbase.Wire{Service: protocol.Name}})
	if err != nil {
		log.Fatal(err)
	}

	greeting, err := greet.Call(ctx, peer, wrapperspb.String("Jack"))
	fmt.Println(greeting.GetValue(), err)
	if err := sys.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: Hello Jack <nil>
}
