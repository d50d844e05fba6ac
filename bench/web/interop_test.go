package web

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/interop"
	pb "google.golang.org/grpc/interop/grpc_testing"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/dispatch"
)

var testService = dispatch.Protocol{Name: "grpc.testing.TestService", Codec: protobuf.Codec}

type (
	inputRequest   = *pb.StreamingInputCallRequest
	inputResponse  = *pb.StreamingInputCallResponse
	outputRequest  = *pb.StreamingOutputCallRequest
	outputResponse = *pb.StreamingOutputCallResponse
)

// statusOf returns the error that a request asks for. The cases ask only for UNKNOWN.
func statusOf(asked *pb.EchoStatus) error {
	if asked.GetCode() == 0 {
		return nil
	}
	return errors.New(asked.GetMessage())
}

func payload(size int32) *pb.Payload { return &pb.Payload{Body: make([]byte, size)} }

func respond(ctx context.Context, request outputRequest, out *dispatch.Sender[outputResponse]) error {
	for _, asked := range request.GetResponseParameters() {
		if err := out.Send(ctx, &pb.StreamingOutputCallResponse{Payload: payload(asked.GetSize())}); err != nil {
			return err
		}
	}
	return statusOf(request.GetResponseStatus())
}

func each[T any](ctx context.Context, in *dispatch.Receiver[T], f func(T) error) error {
	for {
		item, err := in.Recv(ctx)
		if err == nil {
			err = f(item)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func serveTestService(t *testing.T) harness.Endpoint {
	e, err := OfferPool(dispatch.Spec{},
		dispatch.NewMethod[*pb.Empty, *pb.Empty](testService, "EmptyCall").Handle(
			func(_ context.Context, empty *pb.Empty) (*pb.Empty, error) { return empty, nil }),
		dispatch.NewMethod[*pb.SimpleRequest, *pb.SimpleResponse](testService, "UnaryCall").Handle(
			func(_ context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
				return &pb.SimpleResponse{Payload: payload(request.GetResponseSize())}, statusOf(request.GetResponseStatus())
			}),
		dispatch.NewStream[outputRequest, outputResponse](testService, "StreamingOutputCall").Handle(respond),
		dispatch.NewDuplex[inputRequest, inputResponse](testService, "StreamingInputCall").Handle(
			func(ctx context.Context, in *dispatch.Receiver[inputRequest], out *dispatch.Sender[inputResponse]) error {
				var total pb.StreamingInputCallResponse
				err := each(ctx, in, func(request inputRequest) error {
					total.AggregatedPayloadSize += int32(len(request.GetPayload().GetBody()))
					return nil
				})
				if err != nil {
					return err
				}
				return out.Send(ctx, &total)
			}),
		dispatch.NewDuplex[outputRequest, outputResponse](testService, "FullDuplexCall").Handle(
			func(ctx context.Context, in *dispatch.Receiver[outputRequest], out *dispatch.Sender[outputResponse]) error {
				return each(ctx, in, func(request outputRequest) error { return respond(ctx, request, out) })
			}),
	)
	require.NoError(t, err)
	return e
}

func dial(t *testing.T, e harness.Endpoint, options ...grpc.DialOption) *grpc.ClientConn {
	cc, err := echo.NewPlainGRPCClient(e.Addr, options...)
	require.NoError(t, err)
	t.Cleanup(func() { cc.Close() })
	return cc
}

// A case that fails ends the process, with its reason.
func TestGRPCsInteroperabilityCases(t *testing.T) {
	cc := dial(t, serveTestService(t))
	for name, run := range map[string]func(context.Context, pb.TestServiceClient, ...grpc.CallOption){
		"empty_unary":                 interop.DoEmptyUnaryCall,
		"large_unary":                 interop.DoLargeUnaryCall,
		"client_streaming":            interop.DoClientStreaming,
		"server_streaming":            interop.DoServerStreaming,
		"ping_pong":                   interop.DoPingPong,
		"empty_stream":                interop.DoEmptyStream,
		"timeout_on_sleeping_server":  interop.DoTimeoutOnSleepingServer,
		"cancel_after_begin":          interop.DoCancelAfterBegin,
		"cancel_after_first_response": interop.DoCancelAfterFirstResponse,
		"status_code_and_message":     interop.DoStatusCodeAndMessage,
		"special_status_message":      interop.DoSpecialStatusMessage,
	} {
		t.Run(name, func(t *testing.T) { run(t.Context(), pb.NewTestServiceClient(cc)) })
	}
	t.Run("unimplemented_method", func(t *testing.T) { interop.DoUnimplementedMethod(t.Context(), cc) })
	t.Run("unimplemented_service", func(t *testing.T) { interop.DoUnimplementedService(t.Context(), pb.NewUnimplementedServiceClient(cc)) })
}

func TestGRPCsClientsOfHealthAndOfTheOlderReflection(t *testing.T) {
	cc := dial(t, serveTestService(t))
	watch, err := health.NewHealthClient(cc).Watch(t.Context(), &health.HealthCheckRequest{Service: testService.Name})
	require.NoError(t, err)
	state, err := watch.Recv()
	require.NoError(t, err)
	assert.Equal(t, health.HealthCheckResponse_SERVING, state.GetStatus())

	stream, err := reflection.NewServerReflectionClient(cc).ServerReflectionInfo(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.Send(&reflection.ServerReflectionRequest{ //nolint:staticcheck // Python's client has no other.
		MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: testService.Name}, //nolint:staticcheck // The same.
	}))
	answer, err := stream.Recv()
	require.NoError(t, err)
	assert.Contains(t, answer.String(), "grpc/testing/test.proto", "the linked declaration stands")
}

func TestGRPCsClientRetriesARefusalByItsOwnPolicy(t *testing.T) {
	var attempts atomic.Int64
	refuseOnce := func(ctx context.Context, _ dispatch.Info, next func(context.Context) error) error {
		if attempts.Add(1) == 1 {
			return dispatch.Unavailable
		}
		return next(ctx)
	}
	e, err := OfferPool(dispatch.Spec{Interceptors: []dispatch.Interceptor{refuseOnce}},
		dispatch.NewMethod[*Bytes, *Bytes](dispatch.Protocol{Name: "Echo", Codec: protobuf.Codec}, "Echo").Handle(echoBytes))
	require.NoError(t, err)
	cc := dial(t, e, grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {
		"maxAttempts": 2, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`))
	require.NoError(t, cc.Invoke(t.Context(), echoPath, new(Bytes), new(Bytes)))
	assert.EqualValues(t, 2, attempts.Load())
}
