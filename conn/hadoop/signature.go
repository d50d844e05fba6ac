package hadoop

import (
	"cmp"
	"context"
	"path"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf16"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
)

// The methods of VersionedProtocol. They ask about the client's Wire.Protocol.
var (
	GetProtocolVersion   = dispatch.NewMethod[VersionQuery, int64](versioned, "getProtocolVersion", dispatch.Idempotent)
	GetProtocolSignature = dispatch.NewMethod[SignatureQuery, Signature](versioned, "getProtocolSignature", dispatch.Idempotent)

	versioned = dispatch.Protocol{Name: versionedProtocol, Codec: writable.Codec}
)

// VersionQuery is the parameters of GetProtocolVersion.
type VersionQuery struct {
	Protocol      string
	ClientVersion int64
}

// SignatureQuery is the parameters of GetProtocolSignature.
type SignatureQuery struct {
	Protocol          string
	ClientVersion     int64
	ClientMethodsHash int32
}

// Signature is Hadoop's ProtocolSignature.
type Signature struct {
	Version int64
	Methods []int32 // their fingerprints, or nil if the server does not list them
}

// JavaClass implements writable.Value.
func (Signature) JavaClass() string { return ipc + "ProtocolSignature" }

// Write implements writable.Value.
func (s Signature) Write(o *writable.Output) {
	o.Int64(s.Version)
	o.Bool(s.Methods != nil)
	if s.Methods != nil {
		o.Int32(int32(len(s.Methods)))
		for _, m := range s.Methods {
			o.Int32(m)
		}
	}
}

// ReadFields implements writable.Value.
func (s *Signature) ReadFields(in *writable.Input) {
	s.Version = in.Int64()
	if in.Bool() {
		s.Methods = make([]int32, in.Count(4))
		for i := range s.Methods {
			s.Methods[i] = in.Int32()
		}
	}
}

// getSignatures carries its few fields as the unknown ones of empty messages.
var getSignatures = dispatch.NewMethod[*emptypb.Empty, *emptypb.Empty](
	dispatch.Protocol{Name: metaProtocol, Version: 1, Codec: protobuf.Codec}, "getProtocolSignature", dispatch.Idempotent)

// Supports asks the meta protocol whether a server has a method, at its version and
// with its Java types, in the protocol of the given Java interface.
func Supports(ctx context.Context, server dispatch.Target, javaInterface string, method dispatch.Declaration) (bool, error) {
	s, request := method.Signature(), new(emptypb.Empty)
	if engines[s.RequestCodec] == "" {
		return false, javarpc.Refuse("Hadoop IPC cannot carry the %s bodies of %v", s.RequestCodec, s)
	}
	request.ProtoReflect().SetUnknown(javarpc.AppendBytes(javarpc.AppendBytes(nil, 1, javaInterface), 2, engines[s.RequestCodec]))
	response, err := getSignatures.Call(ctx, server, request)
	if err != nil {
		return false, err
	}
	want := fingerprint(s)
	for signatures := javarpc.Read(response.ProtoReflect().GetUnknown()); signatures.Next(); {
		var hasVersion, hasMethod bool
		for f := signatures.Nested(); f.Next(); {
			hasVersion = hasVersion || f.Num == 1 && f.Int == uint64(s.Protocol.Version)
			hasMethod = hasMethod || f.Num == 2 && int32(f.Int) == want
		}
		if hasVersion && hasMethod {
			return true, nil
		}
	}
	return false, nil
}

// fingerprint is ProtocolSignature.getFingerprint of the Java method that s stands for.
func fingerprint(s *dispatch.Signature) int32 {
	var result string
	var parameters []string
	if s.RequestCodec == writableCodec {
		results, _ := writable.Classes(s.Response) // a method whose types fail this is never served
		result = append(results, "void")[0]
		parameters, _ = writable.Classes(s.Request)
	} else {
		result = messageClass(s.Response)
		parameters = []string{"org.apache.hadoop.thirdparty.protobuf.RpcController", messageClass(s.Request)}
	}
	f := javaHash(s.Name) + 31*javaHash(result)
	for _, class := range parameters {
		f = 31*f ^ javaHash(class)
	}
	return f
}

func javaHash(s string) (h int32) {
	for _, unit := range utf16.Encode([]rune(s)) {
		h = 31*h + int32(unit)
	}
	return h
}

// messageClass returns the name of the class that protoc makes of a message. One
// that is not generated can state it.
func messageClass(t reflect.Type) string {
	if m, ok := reflect.TypeAssert[interface{ JavaClass() string }](reflect.Zero(t)); ok && t.Kind() != reflect.Pointer {
		return m.JavaClass()
	}
	m, ok := reflect.TypeAssert[proto.Message](reflect.Zero(t))
	if !ok {
		return ""
	}
	d := m.ProtoReflect().Descriptor()
	file := d.ParentFile()
	options, _ := file.Options().(*descriptorpb.FileOptions)
	class := strings.ReplaceAll(strings.TrimPrefix(string(d.FullName()), string(file.Package())+"."), ".", "$")
	if !options.GetJavaMultipleFiles() {
		class = cmp.Or(options.GetJavaOuterClassname(), outerClass(file)) + "$" + class
	}
	return strings.TrimPrefix(cmp.Or(options.GetJavaPackage(), string(file.Package()))+"."+class, ".")
}

// outerClass is protoc's default: the file's name in camel case.
func outerClass(file protoreflect.FileDescriptor) string {
	var name []rune
	upper := true
	for _, r := range strings.TrimSuffix(path.Base(file.Path()), ".proto") {
		if upper {
			r = unicode.ToUpper(r)
		}
		upper = !unicode.IsLetter(r)
		if !upper || unicode.IsDigit(r) {
			name = append(name, r)
		}
	}
	if n := protoreflect.Name(name); file.Messages().ByName(n) != nil || file.Enums().ByName(n) != nil || file.Services().ByName(n) != nil {
		return string(name) + "OuterClass"
	}
	return string(name)
}
