package echo

import (
	"math/bits"
	"slices"
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// rawCodec passes bytes through grpc-go with no encoding and the fewest copies.
// It leaves generated messages to grpc-go's own codec.
type rawCodec struct{}

var protoCodec = encoding.GetCodecV2(proto.Name)

func (rawCodec) Name() string { return "raw" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	switch v := v.(type) {
	case *[]byte:
		return mem.BufferSlice{mem.SliceBuffer(*v)}, nil
	case mem.Buffer:
		return mem.BufferSlice{v}, nil // returns to the pool once written
	}
	return protoCodec.Marshal(v)
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	switch v := v.(type) {
	case *[]byte:
		*v = slices.Grow((*v)[:0], data.Len())[:data.Len()]
		data.CopyTo(*v)
	case *mem.Buffer:
		*v = data.MaterializeToBuffer(&grpcPool)
	default:
		return protoCodec.Unmarshal(data, v)
	}
	return nil
}

var grpcPool bufferPool

// bufferPool has a tier for each power of two and, unlike grpc-go's own, does not zero buffers.
type bufferPool [32]sync.Pool

func (p *bufferPool) Get(length int) *[]byte {
	tier := bits.Len(uint(max(length, 1) - 1))
	b, ok := p[tier].Get().(*[]byte)
	if !ok {
		b = new(make([]byte, 1<<tier))
	}
	*b = (*b)[:length]
	return b
}

func (p *bufferPool) Put(b *[]byte) {
	if cap(*b) > 0 {
		p[bits.Len(uint(cap(*b)))-1].Put(b)
	}
}
