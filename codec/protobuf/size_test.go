package protobuf_test

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/gofeaturespb"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/codec/protobuf"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func marshal(t *testing.T, m proto.Message) []byte {
	data, err := proto.Marshal(m)
	require.NoError(t, err)
	return data
}

// estimated compares the estimate for data with the heap that copies of its message
// really hold. The estimate may be that many times too high.
func estimated[M proto.Message](t *testing.T, data []byte, times float64) {
	t.Helper()
	const noise = 32 << 10
	body := bodyOf[M](t)
	_, err := body.Decode(data) // the library builds its tables
	require.NoError(t, err)
	estimate := body.DecodedSize(data)
	require.Positive(t, estimate)

	copies := make([]M, 1+(4<<20)/estimate)
	before := liveHeap()
	for i := range copies {
		copies[i], err = body.Decode(data)
		require.NoError(t, err)
	}
	held := liveHeap() - before
	runtime.KeepAlive(copies)
	runtime.KeepAlive(data)
	assert.LessOrEqual(t, held, len(copies)*estimate+noise)
	assert.LessOrEqual(t, float64(len(copies)*estimate), times*float64(held))
}

func emptyFiles(n int) []byte { return bytes.Repeat([]byte{0x0a, 0}, n) }

func TestDecodedSizeIsAnUpperBoundAndTightForALargeBody(t *testing.T) {
	estimated[*descriptorpb.FileDescriptorSet](t, emptyFiles(20_000), 1.5)
	estimated[*wrapperspb.BytesValue](t, marshal(t, wrapperspb.Bytes(make([]byte, 1<<20))), 1.1)
	estimated[*emptypb.Empty](t, emptyFiles(200_000), 1.5) // as unknown fields
	estimated[*structpb.Struct](t, []byte("\x0a\x00"), 10) // an entry with no value

	packed := &descriptorpb.SourceCodeInfo_Location{Path: make([]int32, 100_000), LeadingDetachedComments: make([]string, 1000)}
	estimated[*descriptorpb.SourceCodeInfo_Location](t, marshal(t, packed), 1.5)

	method := &apipb.Method{Name: "a name", RequestTypeUrl: strings.Repeat("x", 300)}
	estimated[*apipb.Api](t, marshal(t, &apipb.Api{Methods: slices.Repeat([]*apipb.Method{method}, 5000)}), 1.5)
	estimated[*apipb.Api](t, marshal(t, &apipb.Api{Methods: []*apipb.Method{{}, {}, {}}}), 10)

	document := map[string]any{}
	for i := range 3000 {
		document[fmt.Sprint("key ", i)] = map[string]any{"list": []any{1.5, "text", nil, true}}
	}
	value, err := structpb.NewValue(document)
	require.NoError(t, err)
	estimated[*structpb.Value](t, marshal(t, value), 1.5)

	features := &descriptorpb.FeatureSet{}
	proto.SetExtension(features, gofeaturespb.E_Go, &gofeaturespb.GoFeatures{LegacyUnmarshalJsonEnum: new(true)})
	file := &descriptorpb.FileDescriptorProto{Options: &descriptorpb.FileOptions{Features: features}}
	files := &descriptorpb.FileDescriptorSet{File: slices.Repeat([]*descriptorpb.FileDescriptorProto{file}, 3000)}
	estimated[*descriptorpb.FileDescriptorSet](t, marshal(t, files), 1.5)
}

func TestDecodedSizeAllocatesNothing(t *testing.T) {
	body := bodyOf[*apipb.Api](t)
	for _, n := range []int{1, 10_000} {
		data := marshal(t, &apipb.Api{Methods: slices.Repeat([]*apipb.Method{{Name: "a"}}, n)})
		assert.Zero(t, testing.AllocsPerRun(10, func() { body.DecodedSize(data) }))
	}
}

func TestABodyThatWouldSwellIsRefusedBeforeAllocating(t *testing.T) {
	body, data := bodyOf[*descriptorpb.FileDescriptorSet](t), emptyFiles(1<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := body.Decode(data)
	unbound := protobuf.Codec.Decode(data, new(*descriptorpb.FileDescriptorSet))
	runtime.ReadMemStats(&after)
	assert.ErrorContains(t, err, "a body of 2097152 bytes would take more than its limit of 100663296")
	assert.ErrorContains(t, unbound, "would take more than its limit")
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4<<20))
	assert.Zero(t, body.DecodedSize(data))
}

// A lateAPI has no descriptor until lateInit is set, as a generated message has none
// before its package's init.
type lateAPI apipb.Api

var lateInit bool

func (m *lateAPI) ProtoReflect() protoreflect.Message {
	if !lateInit {
		return nil
	}
	return (*apipb.Api)(m).ProtoReflect()
}

func TestATypeDeclaredBeforeItsInitIsEstimatedAndLimited(t *testing.T) {
	lateInit = false
	body := bodyOf[*lateAPI](t)
	lateInit = true

	emptyMethods := bytes.Repeat([]byte{0x12, 0}, 2<<20)
	_, err := body.Decode(emptyMethods)
	assert.ErrorContains(t, err, "would take more than its limit")
	some := emptyMethods[:10_000]
	assert.Equal(t, bodyOf[*apipb.Api](t).DecodedSize(some), body.DecodedSize(some))
	assert.Zero(t, testing.AllocsPerRun(10, func() { body.DecodedSize(some) }))
}
