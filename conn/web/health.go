package web

import (
	"context"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/conn/internal/server"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
)

const (
	healthService = "grpc.health.v1.Health"
	// watchInterval is how often a watch checks again.
	watchInterval = time.Second
)

// The statuses of gRPC's health service.
const (
	serving protoreflect.EnumNumber = iota + 1
	notServing
	serviceUnknown
)

// healthFile declares that service. It is not registered, since a program may also
// link grpc-go's.
var healthFile = mustFile(`
	name: "grpc/health/v1/health.proto" package: "grpc.health.v1" syntax: "proto3"
	message_type { name: "HealthCheckRequest" field { name: "service" number: 1 type: TYPE_STRING } }
	message_type {
		name: "HealthCheckResponse"
		field { name: "status" number: 1 type: TYPE_ENUM type_name: "ServingStatus" }
		enum_type {
			name: "ServingStatus"
			value { name: "UNKNOWN" number: 0 }
			value { name: "SERVING" number: 1 }
			value { name: "NOT_SERVING" number: 2 }
			value { name: "SERVICE_UNKNOWN" number: 3 }
		}
	}
	service {
		name: "Health"
		method { name: "Check" input_type: "HealthCheckRequest" output_type: "HealthCheckResponse" }
		method { name: "Watch" input_type: "HealthCheckRequest" output_type: "HealthCheckResponse" server_streaming: true }
	}`)

func mustFile(text string) protoreflect.FileDescriptor {
	var declaration descriptorpb.FileDescriptorProto
	if err := prototext.Unmarshal([]byte(text), &declaration); err != nil {
		panic(err)
	}
	file, err := protodesc.NewFile(&declaration, nil)
	if err != nil {
		panic(err)
	}
	return file
}

// ownLimits is for gRPC's own services, whose requests are names. The limit holds
// before and after decompression.
var ownLimits = connect.WithHandlerOptions(connect.WithReadMaxBytes(4<<10), connect.WithCompressMinBytes(compressAbove))

// newHealth returns the handlers of gRPC's health service, by method.
func newHealth() map[string]http.Handler {
	blank := connect.WithRequestInitializer(func(_ connect.Spec, request any) error {
		*request.(*dynamicpb.Message) = *dynamicpb.NewMessage(healthFile.Messages().Get(0))
		return nil
	})
	return map[string]http.Handler{
		"Check": connect.NewUnaryHandlerSimple(healthService+"/Check", checkHealth, blank, ownLimits),
		"Watch": connect.NewServerStreamHandlerSimple(healthService+"/Watch", watchHealth, blank, ownLimits),
	}
}

func checkHealth(ctx context.Context, request *dynamicpb.Message) (*dynamicpb.Message, error) {
	status, err := healthOf(ctx, request)
	switch status {
	case serving, notServing:
		return healthResponse(status), nil
	case serviceUnknown:
		err.Code = dispatch.NotFound
	}
	return nil, callOf(ctx).errorFor(err)
}

// watchHealth sends the status and each change of it, until the server has ended.
func watchHealth(ctx context.Context, request *dynamicpb.Message, out *connect.ServerStream[dynamicpb.Message]) error {
	c := callOf(ctx)
	var sent protoreflect.EnumNumber
	for {
		ended := chans.IsClosed(c.handler.server.Done())
		status, err := healthOf(ctx, request)
		if status != 0 && status != sent {
			sent = status
			if err := out.Send(healthResponse(status)); err != nil {
				return err
			}
		}
		if status == 0 || ended {
			return c.errorFor(err)
		}
		if !chans.Sleep(ctx, watchInterval) {
			return c.errorFor(bridge.ContextError(ctx, dispatch.Unknown))
		}
	}
}

// healthOf asks inspect.Check. The status is 0 for an error that says nothing of health.
func healthOf(ctx context.Context, request *dynamicpb.Message) (protoreflect.EnumNumber, *dispatch.Error) {
	name := request.Get(request.Descriptor().Fields().Get(0)).String()
	switch err := callOf(ctx).callBuiltin(ctx, inspect.Check.Signature(), []byte(name)); {
	case err == nil:
		return serving, nil
	case err.Code == dispatch.Unavailable:
		return notServing, err
	case err.Code == dispatch.UnknownService:
		return serviceUnknown, err
	default:
		return 0, err
	}
}

func healthResponse(status protoreflect.EnumNumber) *dynamicpb.Message {
	response := dynamicpb.NewMessage(healthFile.Messages().Get(1))
	response.Set(response.Descriptor().Fields().Get(0), protoreflect.ValueOfEnum(status))
	return response
}

// callBuiltin calls a method of package inspect with the caller's credentials, and
// returns only its verdict.
func (c *call) callBuiltin(ctx context.Context, sig *dispatch.Signature, body []byte) *dispatch.Error {
	route := codec.Route{Protocol: sig.Protocol.Name, Method: sig.Name}
	exchange, err := c.handler.server.Begin(ctx, callerOf(c.request), server.Request{Route: route, Headers: ownHeaders(c.request.Header)})
	if err != nil {
		return err
	}
	defer exchange.End()
	_, err = exchange.Call(ctx, body)
	return err
}
