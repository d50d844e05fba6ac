package javarpc

import (
	"context"
	"reflect"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Probe calls a method that protocol does not have, with an empty protobuf message.
// Every Java server can read that, and answers it with an exception.
func Probe(ctx context.Context, server dispatch.Target, protocol string) error {
	p := dispatch.Protocol{Name: protocol, Version: 1, Codec: emptyMessage{}}
	_, err := dispatch.NewMethod[struct{}, struct{}](p, "stagecoachProbe").Call(ctx, server, struct{}{})
	return err
}

// emptyMessage is the codec of a protobuf message that has no fields.
type emptyMessage struct{}

func (emptyMessage) Name() string                             { return Protobuf }
func (emptyMessage) Check(reflect.Type) error                 { return nil }
func (emptyMessage) Append(buf []byte, _ any) ([]byte, error) { return buf, nil }
func (emptyMessage) Decode([]byte, any) error                 { return nil }
