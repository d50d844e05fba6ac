// Package protobuf carries Protocol Buffers messages as bodies.
package protobuf

import (
	"fmt"
	"math"
	"reflect"
	"runtime"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/codec/internal/shape"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// Codec encodes pointers to generated messages in the binary wire format.
// A nil message travels as no bytes, and arrives as an empty message. A body may
// decode to at most 64 MiB plus 16 times its own size.
var Codec codec.Codec = messages{}

type messages struct {
	// Bind sets these.
	bound   reflect.Type
	shallow bool   // the type cannot hold itself
	sizer   *sizer // nil if the type had no descriptor yet
	// spare is a free list of sizers for such a type, which are made when a body comes.
	spare chan *sizer
}

func (messages) Name() string { return "protobuf" }

func (messages) Check(t reflect.Type) error {
	if t.Kind() != reflect.Pointer || !t.Implements(reflect.TypeFor[proto.Message]()) {
		return fmt.Errorf("codec: protobuf cannot carry %v; use a pointer to a generated message, or *emptypb.Empty for none", t)
	}
	return nil
}

// Bind implements codec.Binder.
func (messages) Bind(t reflect.Type) codec.Codec {
	c := messages{bound: t, shallow: shallow(t), sizer: earlySizer(t)}
	if c.sizer == nil {
		c.spare = make(chan *sizer, runtime.GOMAXPROCS(0))
	}
	return c
}

func emptyMessage(t reflect.Type) protoreflect.Message {
	return reflect.New(t.Elem()).Interface().(proto.Message).ProtoReflect()
}

// earlySizer returns nil before the init of the type's generated code, which runs after
// the declarations in its package, and for a dynamic message.
func earlySizer(t reflect.Type) (s *sizer) {
	defer func() { _ = recover() }()
	return newSizer(emptyMessage(t))
}

// estimate bounds the memory of a message of type t. It scans data unless a bound from
// the length alone is within enough.
func (c messages) estimate(t reflect.Type, data []byte, enough int64) int64 {
	if c.sizer != nil {
		return c.sizer.estimate(data, enough)
	}
	s, ok := chans.Poll(c.spare)
	if !ok {
		s = newSizer(emptyMessage(t))
	}
	defer chans.Offer(c.spare, s)
	return s.estimate(data, enough)
}

// DecodedSize is for codec.Body's method of that name.
func (c messages) DecodedSize(data []byte) int {
	if c.bound == nil {
		return len(data)
	}
	size := c.estimate(c.bound, data, shape.SmallEstimate)
	if size > shape.Limit(len(data)) {
		return 0
	}
	return int(min(size, math.MaxInt))
}

// alwaysFits is the size of a body that would need structs of 32 KiB to pass the limit.
const alwaysFits = 4 << 10

func (c messages) Append(buf []byte, v any) ([]byte, error) {
	m, ok := v.(proto.Message)
	if !ok {
		return buf, fmt.Errorf("%T is not a protobuf message", v)
	}
	if !c.shallow && tooDeep(m.ProtoReflect(), protowire.DefaultRecursionLimit) {
		return buf, fmt.Errorf("the message is cyclic or nested more than %d levels deep", protowire.DefaultRecursionLimit)
	}
	return proto.MarshalOptions{}.MarshalAppend(buf, m)
}

func (c messages) Decode(data []byte, into any) error {
	target := reflect.ValueOf(into).Elem()
	if target.Type() != c.bound {
		err := c.Check(target.Type())
		if err != nil {
			return err
		}
	}
	limit := shape.Limit(len(data))
	if len(data) > alwaysFits && c.estimate(target.Type(), data, limit) > limit {
		return shape.OverLimit(len(data))
	}
	target.Set(reflect.New(target.Type().Elem()))
	return proto.Unmarshal(data, target.Interface().(proto.Message))
}
