package protobuf_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/codec/protobuf"
)

func bodyOf[T any](t testing.TB) codec.Body[T] {
	body, err := codec.For[T](protobuf.Codec)
	require.NoError(t, err)
	return body
}

func TestABodyIsThePlainWireFormat(t *testing.T) {
	body := bodyOf[*wrapperspb.StringValue](t)
	assert.Equal(t, "protobuf", body.Name())
	data, err := body.Append([]byte("head"), wrapperspb.String("Jack"))
	require.NoError(t, err)
	assert.Equal(t, "head\x0a\x04Jack", string(data))

	got, err := body.Decode(data[4:])
	require.NoError(t, err)
	assert.Equal(t, "Jack", got.Value)
	_, err = body.Decode(data[4:7])
	assert.ErrorContains(t, err, "cannot decode *wrapperspb.StringValue as protobuf")
}

func TestANilMessageArrivesEmpty(t *testing.T) {
	body := bodyOf[*wrapperspb.StringValue](t)
	data, err := body.Append(nil, nil)
	require.NoError(t, err)
	assert.Empty(t, data)
	got, err := body.Decode(data)
	require.NoError(t, err)
	assert.Empty(t, got.Value)
}

func TestOnlyPointersToMessagesAreAccepted(t *testing.T) {
	_, text := codec.For[string](protobuf.Codec)
	_, value := codec.For[wrapperspb.StringValue](protobuf.Codec)
	_, abstract := codec.For[proto.Message](protobuf.Codec)
	for _, err := range []error{text, value, abstract} {
		assert.ErrorContains(t, err, "use a pointer to a generated message")
	}
}

func TestACyclicMessageIsAnError(t *testing.T) {
	list := &structpb.ListValue{}
	list.Values = []*structpb.Value{structpb.NewListValue(list)}
	object := &structpb.Struct{}
	object.Fields = map[string]*structpb.Value{"self": structpb.NewStructValue(object)}
	for _, v := range []*structpb.Value{list.Values[0], object.Fields["self"]} {
		_, err := bodyOf[*structpb.Value](t).Append(nil, v)
		assert.ErrorContains(t, err, "cyclic")
	}
}

func TestACycleIsFoundBelowTheTopAndInADynamicMessage(t *testing.T) {
	inner := &descriptorpb.DescriptorProto{}
	inner.NestedType = append(inner.NestedType, inner)
	_, err := bodyOf[*descriptorpb.FileDescriptorProto](t).Append(nil, &descriptorpb.FileDescriptorProto{MessageType: inner.NestedType})
	assert.ErrorContains(t, err, "cyclic")

	dynamic := dynamicpb.NewMessage(inner.ProtoReflect().Descriptor())
	dynamic.Mutable(dynamic.Descriptor().Fields().ByName("nested_type")).List().Append(protoreflect.ValueOfMessage(dynamic))
	_, err = bodyOf[*dynamicpb.Message](t).Append(nil, dynamic)
	assert.ErrorContains(t, err, "cyclic")
}

func TestATypeThatCannotHoldItselfIsNotWalked(t *testing.T) {
	body, buf := bodyOf[*apipb.Api](t), make([]byte, 0, 64)
	api := &apipb.Api{Methods: []*apipb.Method{{Name: "a"}}} // a walk allocates for each list
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = body.Append(buf, api) }))
}

// These have no descriptor while they are empty, as generated messages have none
// before their package's init.
type (
	earlyAPI        apipb.Api
	earlyDescriptor descriptorpb.DescriptorProto
	earlyValue      structpb.Value
)

func (m *earlyAPI) ProtoReflect() protoreflect.Message { return unlessEmpty((*apipb.Api)(m)) }
func (m *earlyDescriptor) ProtoReflect() protoreflect.Message {
	return unlessEmpty((*descriptorpb.DescriptorProto)(m))
}
func (m *earlyValue) ProtoReflect() protoreflect.Message { return unlessEmpty((*structpb.Value)(m)) }

func unlessEmpty(m proto.Message) protoreflect.Message {
	if reflect.ValueOf(m).Elem().IsZero() {
		return nil
	}
	return m.ProtoReflect()
}

func TestATypeDeclaredBeforeItsInitIsWalkedOnlyIfItMayHoldItself(t *testing.T) {
	body, buf := bodyOf[*earlyAPI](t), make([]byte, 0, 64)
	api := &earlyAPI{Methods: []*apipb.Method{{Name: "a"}}}
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = body.Append(buf, api) }))

	nested := &descriptorpb.DescriptorProto{}
	nested.NestedType = append(nested.NestedType, nested)
	_, err := bodyOf[*earlyDescriptor](t).Append(nil, (*earlyDescriptor)(nested))
	assert.ErrorContains(t, err, "cyclic")

	list := &structpb.ListValue{}
	list.Values = []*structpb.Value{structpb.NewListValue(list)}
	_, err = bodyOf[*earlyValue](t).Append(nil, (*earlyValue)(list.Values[0]))
	assert.ErrorContains(t, err, "cyclic", "through a oneof")
}

// These are written by hand, so their Go types say nothing of what they hold.
type (
	wrapped struct{ state *structpb.ListValue }
	lazy    func() proto.Message
)

func (m *wrapped) ProtoReflect() protoreflect.Message { return unlessEmpty(m.state) }
func (m *lazy) ProtoReflect() protoreflect.Message    { return (*m)().ProtoReflect() }

func TestAHandWrittenMessageIsAlwaysWalked(t *testing.T) {
	list := &structpb.ListValue{}
	list.Values = []*structpb.Value{structpb.NewListValue(list)}
	_, err := bodyOf[*wrapped](t).Append(nil, &wrapped{list})
	assert.ErrorContains(t, err, "cyclic")
	_, err = bodyOf[*lazy](t).Append(nil, new(lazy(func() proto.Message { return list })))
	assert.ErrorContains(t, err, "cyclic")
}

func FuzzProtobufBody(f *testing.F) {
	body, files := bodyOf[*structpb.Value](f), protobuf.Codec.(codec.Binder).Bind(reflect.TypeFor[*descriptorpb.FileDescriptorSet]())
	seed, err := structpb.NewValue(map[string]any{"a": []any{1.5, "b", nil, true}})
	require.NoError(f, err)
	data, err := body.Append(nil, seed)
	require.NoError(f, err)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		files.(interface{ DecodedSize([]byte) int }).DecodedSize(data) // a Body would hide a panic
		first, err := body.Decode(data)
		if err != nil {
			require.NotContains(t, err.Error(), "panic: ")
			return
		}
		data, err = body.Append(nil, first)
		require.NoError(t, err)
		second, err := body.Decode(data)
		require.NoError(t, err)
		require.True(t, proto.Equal(first, second))
	})
}
