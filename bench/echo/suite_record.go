package echo

import (
	"context"

	"google.golang.org/grpc"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	recordSetup = Setup{Callers: 64}
	echoParcel  = dispatch.NewMethod[parcel, parcel](protocol, "parcel")
)

// recordWorkload sends a plain struct in the default codec, beside a generated message in grpc-go.
func recordWorkload() harness.Workload {
	return harness.Workload{
		Name: "64xRecord", About: "64 callers, a nested record", Columns: harness.CallColumns,
		Entries: []harness.Entry{
			harness.Served(harness.Subject, serveParcels, sendParcels),
			harness.Served(GRPC, serveProtoParcels, sendProtoParcels),
		},
		Targets: []harness.Target{harness.Faster(2.2, GRPC)},
	}
}

// parcelCallers gives each caller a parcel, which it sends with a new ID each time.
func parcelCallers(newCaller func(parcel) harness.Call) []harness.Call {
	calls := make([]harness.Call, recordSetup.Callers)
	for i := range calls {
		calls[i] = newCaller(newParcel(uint64(i+1) << 24))
	}
	return calls
}

func serveParcels() (harness.Endpoint, error) {
	return harness.OfferPool(conn.ServerConfig{}, echoParcel.Handle(func(_ context.Context, p parcel) (parcel, error) { return p, nil }))
}

func sendParcels(r *harness.Round, server *harness.Server) error {
	client, err := harness.Dial(server.Endpoint)
	if err != nil {
		return err
	}
	return r.Calls(parcelCallers(func(sent parcel) harness.Call {
		return func(ctx context.Context) error {
			sent.ID++
			got, err := echoParcel.Call(ctx, client, sent)
			if err == nil && !sameParcel(got, sent) {
				return ErrWrongReply
			}
			return err
		}
	}))
}

func serveProtoParcels() (harness.Endpoint, error) {
	echo := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		p := new(ParcelProto)
		return p, decode(p)
	}
	server := NewGRPCServer(recordSetup, nil)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "Echo",
		Methods:     []grpc.MethodDesc{{MethodName: "Parcel", Handler: echo}},
	}, nil)
	return harness.Listen(server.Serve)
}

func sendProtoParcels(r *harness.Round, server *harness.Server) error {
	client, err := NewGRPCClient(recordSetup, server.Endpoint)
	if err != nil {
		return err
	}
	return r.Calls(parcelCallers(func(p parcel) harness.Call {
		sent := p.proto()
		return func(ctx context.Context) error {
			sent.Id++
			got := new(ParcelProto)
			err := client.Invoke(ctx, "/Echo/Parcel", sent, got)
			if err == nil && !sameProto(got, sent) {
				return ErrWrongReply
			}
			return err
		}
	}))
}
