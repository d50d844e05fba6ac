package web

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/conn/internal/server"
	"github.com/stagecoach/stagecoach/dispatch"
)

// serveReflection answers gRPC's reflection service, for a caller who may use the
// server's own. It describes what is on offer as the stream opens.
func serveReflection(s *server.Server, w http.ResponseWriter, r *http.Request) {
	var all descriptors
	gate := connect.WithRequestGate(func(ctx context.Context, _ connect.Spec, _ connect.Peer, _ http.Header) (context.Context, error) {
		c := callOf(ctx)
		if err := c.callBuiltin(ctx, inspect.Describe.Signature(), nil); err != nil {
			return ctx, c.errorFor(err)
		}
		all.describe(s.Methods())
		return ctx, nil
	})
	// The two versions of the service have the same messages.
	_, handler := grpcreflect.NewHandlerV1(grpcreflect.NewReflector(&all, grpcreflect.WithDescriptorResolver(&all)), ownLimits, gate)
	handler.ServeHTTP(w, r)
}

// descriptors is the protobuf files that the program links, and one more for each
// service that none of them declares.
type descriptors struct {
	services []string
	made     protoregistry.Files
}

func (d *descriptors) Names() []string { return d.services }

func (d *descriptors) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	if file, err := protoregistry.GlobalFiles.FindFileByPath(path); err == nil {
		return file, nil
	}
	return d.made.FindFileByPath(path)
}

func (d *descriptors) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	if found, err := protoregistry.GlobalFiles.FindDescriptorByName(name); err == nil {
		return found, nil
	}
	return d.made.FindDescriptorByName(name)
}

func (d *descriptors) describe(methods []*dispatch.Signature) {
	_ = d.made.RegisterFile(healthFile) // the first cannot clash
	protocols := map[string][]*dispatch.Signature{healthService: nil}
	for _, sig := range methods {
		if isProtobuf(sig) && protoreflect.Name(sig.Name).IsValid() {
			protocols[sig.Protocol.Name] = append(protocols[sig.Protocol.Name], sig)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(protocols)) {
		if d.declare(protoreflect.FullName(name), protocols[name]) {
			d.services = append(d.services, name)
		}
	}
}

// declare makes sure of a service's descriptor. It fails for a name that protobuf
// does not allow, or that it has for something else.
func (d *descriptors) declare(name protoreflect.FullName, methods []*dispatch.Signature) (ok bool) {
	if found, err := d.FindDescriptorByName(name); err == nil {
		_, ok = found.(protoreflect.ServiceDescriptor)
		return ok
	}
	file, err := protodesc.NewFile(serviceFile(name, methods), d)
	return err == nil && d.made.RegisterFile(file) == nil
}

// serviceFile declares a protocol. Where its versions differ, the lowest stands, as
// it does for a call that names none.
func serviceFile(name protoreflect.FullName, methods []*dispatch.Signature) *descriptorpb.FileDescriptorProto {
	service := &descriptorpb.ServiceDescriptorProto{Name: new(string(name.Name()))}
	file := &descriptorpb.FileDescriptorProto{
		Name: new("stagecoach/" + string(name) + ".proto"), Syntax: new("proto3"), Service: []*descriptorpb.ServiceDescriptorProto{service},
	}
	if name.Parent() != "" {
		file.Package = new(string(name.Parent()))
	}
	use := func(t reflect.Type) *string {
		message := reflect.New(t.Elem()).Interface().(proto.Message).ProtoReflect().Descriptor()
		if path := message.ParentFile().Path(); !slices.Contains(file.Dependency, path) {
			file.Dependency = append(file.Dependency, path)
		}
		return new("." + string(message.FullName()))
	}
	slices.SortStableFunc(methods, func(a, b *dispatch.Signature) int { return a.Protocol.Version - b.Protocol.Version })
	for _, sig := range methods {
		if slices.ContainsFunc(service.Method, func(m *descriptorpb.MethodDescriptorProto) bool { return m.GetName() == sig.Name }) {
			continue
		}
		service.Method = append(service.Method, &descriptorpb.MethodDescriptorProto{
			Name: new(sig.Name), InputType: use(sig.Request), OutputType: use(sig.Response),
			ClientStreaming: new(sig.Shape == dispatch.TwoWay), ServerStreaming: new(sig.Shape != dispatch.Unary),
		})
	}
	return file
}
