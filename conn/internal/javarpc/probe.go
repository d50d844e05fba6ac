package javarpc

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Probe calls a method that protocol does not have, with an empty protobuf message.
// Every Java server can read that, and answers it with an exception.
func Probe(ctx context.Context, server dispatch.Target, protocol string) error {
	p := dispatch.Protocol{Name: protocol, Version: 1, Codec: protobuf.Codec}
	_, err := dispatch.NewMethod[*emptypb.Empty, *emptypb.Empty](p, "stagecoachProbe").Call(ctx, server, new(emptypb.Empty))
	return err
}
