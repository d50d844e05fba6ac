package hbase

import (
	"errors"
	"reflect"

	"google.golang.org/protobuf/proto"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
)

// Cells is a request or a response with a cell block, which travels as it is. The
// message says how many cells belong to what.
type Cells[M proto.Message] struct {
	Message M
	Block   []byte
}

// Codec carries Cells, and messages without cells. A body is the length of the
// message, the message and the block, on the native wire too.
var Codec codec.Codec = cellsCodec{protobuf.Codec}

const cellsName = "hbase"

type (
	sender   interface{ parts() (any, []byte) }
	receiver interface{ places() (any, *[]byte) }
)

func (c Cells[M]) parts() (any, []byte)    { return c.Message, c.Block }
func (c *Cells[M]) places() (any, *[]byte) { return &c.Message, &c.Block }

type cellsCodec struct{ messages codec.Codec }

func (cellsCodec) Name() string { return cellsName }

func (c cellsCodec) Check(t reflect.Type) error { return c.messages.Check(messageOf(t)) }

// Bind implements codec.Binder.
func (c cellsCodec) Bind(t reflect.Type) codec.Codec {
	return cellsCodec{c.messages.(codec.Binder).Bind(messageOf(t))}
}

func messageOf(t reflect.Type) reflect.Type {
	if r, ok := reflect.TypeAssert[receiver](reflect.New(t)); ok {
		message, _ := r.places()
		return reflect.TypeOf(message).Elem()
	}
	return t
}

func (c cellsCodec) Append(buf []byte, v any) ([]byte, error) {
	var block []byte
	if s, ok := v.(sender); ok {
		v, block = s.parts()
	}
	out, err := c.messages.Append(buf, v)
	if err != nil {
		return buf, err
	}
	return append(javarpc.Delimit(out, len(buf)), block...), nil
}

// DecodedSize is for codec.Body's method of that name. The block is not copied.
func (c cellsCodec) DecodedSize(data []byte) int {
	message, block, _ := javarpc.Delimited(data) // Decode reports a damaged body
	return c.messages.(interface{ DecodedSize([]byte) int }).DecodedSize(message) + len(block)
}

var errCells = errors.New("got a cell block, and the method declares none; use hbase.Codec and hbase.Cells")

func (c cellsCodec) Decode(data []byte, into any) error {
	message, block, err := javarpc.Delimited(data)
	if err != nil {
		return err
	}
	r, ok := into.(receiver)
	if !ok && len(block) > 0 {
		return errCells
	}
	if ok {
		var place *[]byte
		into, place = r.places()
		if len(block) > 0 {
			*place = block
		}
	}
	return c.messages.Decode(message, into)
}
