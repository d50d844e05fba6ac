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
	echoParcel  = dispatch.NewMethod[parcel, parcel](dispatch.Protocol{Name: "Echo", Version: 1}, "parcel")
)

// recordWorkload sends a plain struct in the default codec, beside a generated message in grpc-go.
func recordWorkload() harness.Workload {
	return harness.Workload{
		Name: "64xRecord", About: "64 callers, a nested record", Columns: harness.CallColumns,
		Entries: []harness.Entry{
			recordEntry(harness.Subject, serveParcels, dialParcels),
			recordEntry(GRPC, serveProtoParcels, dialProtoParcels),
		},
		Targets: []harness.Target{{Metric: harness.Rate, Bound: 2.2, Against: GRPC}},
	}
}

// A parcelClient makes a caller that sends p with a new ID each time, and compares the whole reply.
type parcelClient func(p parcel) harness.Call

func recordEntry(peer string, serve func() (string, error), dial func(harness.Endpoint) (parcelClient, error)) harness.Entry {
	return harness.Entry{
		Peer: peer,
		Serve: func(string) (e harness.Endpoint, err error) {
			e.Addr, err = serve()
			return e, err
		},
		Run: func(r *harness.Round) error {
			server, err := r.StartServer("")
			if err != nil {
				return err
			}
			client, err := dial(server.Endpoint)
			if err != nil {
				return err
			}
			calls := make([]harness.Call, recordSetup.Callers)
			for i := range calls {
				calls[i] = client(newParcel(uint64(i+1) << 24))
			}
			return r.Calls(calls)
		},
	}
}

func serveParcels() (string, error) {
	service, err := dispatch.Pool(system(), dispatch.Spec{}, echoParcel.Handle(
		func(_ context.Context, p parcel) (parcel, error) { return p, nil }))
	if err != nil {
		return "", err
	}
	server, err := conn.Listen(system(), harness.Loopback, conn.ServerConfig{}, service)
	if err != nil {
		return "", err
	}
	return server.Addr().String(), nil
}

func dialParcels(e harness.Endpoint) (parcelClient, error) {
	client, err := conn.Dial(system(), e.Addr, conn.ClientConfig{})
	return func(sent parcel) harness.Call {
		return func(ctx context.Context) error {
			sent.ID++
			got, err := echoParcel.Call(ctx, client, sent)
			if err == nil && !sameParcel(got, sent) {
				return errWrongReply
			}
			return err
		}
	}, err
}

func serveProtoParcels() (string, error) {
	echo := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		p := new(ParcelProto)
		return p, decode(p)
	}
	server := NewGRPCServer(recordSetup, nil)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "Echo",
		Methods:     []grpc.MethodDesc{{MethodName: "Parcel", Handler: echo}},
	}, nil)
	return Listen(server.Serve)
}

func dialProtoParcels(e harness.Endpoint) (parcelClient, error) {
	client, err := NewGRPCClient(recordSetup, e)
	return func(p parcel) harness.Call {
		sent := p.proto()
		return func(ctx context.Context) error {
			sent.Id++
			got := new(ParcelProto)
			err := client.Invoke(ctx, "/Echo/Parcel", sent, got)
			if err == nil && !sameProto(got, sent) {
				return errWrongReply
			}
			return err
		}
	}, err
}
