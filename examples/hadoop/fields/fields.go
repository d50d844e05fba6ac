// Package fields carries protobuf messages that are declared by hand, with only the
// fields that a program needs. For generated messages, use protobuf.Codec.
package fields

import (
	"fmt"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/stagecoach/stagecoach/codec"
)

// Field is a varint or a delimited field.
type Field struct {
	Num   protowire.Number
	Int   uint64
	Bytes []byte
}

// Writer is a message that this program sends.
type Writer interface{ Append(buf []byte) []byte }

// Reader is a message that this program receives.
type Reader interface{ Set(Field) error }

// Codec has the name by which the wires know protobuf bodies.
var Codec codec.Codec = byHand{}

type byHand struct{}

func (byHand) Name() string { return "protobuf" }

func (byHand) Check(t reflect.Type) error {
	if p := reflect.PointerTo(t); !p.Implements(reflect.TypeFor[Writer]()) && !p.Implements(reflect.TypeFor[Reader]()) {
		return fmt.Errorf("%v is neither a fields.Writer nor a fields.Reader", t)
	}
	return nil
}

func (byHand) Append(buf []byte, v any) ([]byte, error) {
	if w, ok := v.(Writer); ok {
		return w.Append(buf), nil
	}
	return buf, fmt.Errorf("%T is no fields.Writer", v)
}

func (byHand) Decode(data []byte, into any) error {
	if r, ok := into.(Reader); ok {
		return Read(data, r.Set)
	}
	return fmt.Errorf("%T is no fields.Reader", into)
}

// Read gives set each field of a message.
func Read(data []byte, set func(Field) error) error {
	for len(data) > 0 {
		num, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		_, _, tag := protowire.ConsumeTag(data)
		f := Field{Num: num}
		switch kind {
		case protowire.VarintType:
			f.Int, _ = protowire.ConsumeVarint(data[tag:])
		case protowire.BytesType:
			f.Bytes, _ = protowire.ConsumeBytes(data[tag:])
		}
		if err := set(f); err != nil {
			return err
		}
		data = data[size:]
	}
	return nil
}

// AppendString adds a string, bytes or a nested message.
func AppendString(buf []byte, num protowire.Number, s string) []byte {
	return protowire.AppendString(protowire.AppendTag(buf, num, protowire.BytesType), s)
}

// AppendInt adds an unsigned number, a bool or an enum.
func AppendInt(buf []byte, num protowire.Number, v uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(buf, num, protowire.VarintType), v)
}
