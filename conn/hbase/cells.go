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
var Codec codec.Codec = cellsCodec{}

const cellsName = "hbase"

type (
	sender   interface{ parts() (any, []byte) }
	receiver interface{ places() (any, *[]byte) }
)

func (c Cells[M]) parts() (any, []byte)    { return c.Message, c.Block }
func (c *Cells[M]) places() (any, *[]byte) { return &c.Message, &c.Block }

type cellsCodec struct{}

func (cellsCodec) Name() string { return cellsName }

func (cellsCodec) Check(t reflect.Type) error {
	if r, ok := reflect.TypeAssert[receiver](reflect.New(t)); ok {
		message, _ := r.places()
		t = reflect.TypeOf(message).Elem()
	}
	return protobuf.Codec.Check(t)
}

func (cellsCodec) Append(buf []byte, v any) ([]byte, error) {
	var block []byte
	if s, ok := v.(sender); ok {
		v, block = s.parts()
	}
	out, err := protobuf.Codec.Append(buf, v)
	if err != nil {
		return buf, err
	}
	return append(javarpc.Delimit(out, len(buf)), block...), nil
}

var errCells = errors.New("got a cell block, and the method declares none; use hbase.Codec and hbase.Cells")

func (cellsCodec) Decode(data []byte, into any) error {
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
		if into, place = r.places(); len(block) > 0 {
			*place = block
		}
	}
	return protobuf.Codec.Decode(message, into)
}
