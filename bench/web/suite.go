// Package web holds the web suite: package web beside a plain connect-go server, under
// grpc-go's client and under net/http's. Its tests are grpc-go's interoperability cases.
package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
)

func init() { harness.Register("web", suite) }

func suite() []harness.Workload {
	all := []harness.Workload{
		workload("64x64B", "gRPC, 64 callers, 64 B", 64, 64, dialGRPC),
		workload("1x64B", "gRPC, 1 caller, 64 B", 1, 64, dialGRPC),
		workload("64x4KiB", "gRPC, 64 callers, 4 KiB", 64, 4<<10, dialGRPC),
		workload("8x1MiB", "gRPC, 8 callers, 1 MiB", 8, 1<<20, dialGRPC),
		workload("items", "the items of a gRPC stream, 64 B", 1, 64, dialStream),
	}
	for i := range all {
		all[i].Targets = []harness.Target{{Metric: harness.Rate, Bound: 0.9, Against: connectName}}
	}
	return append(all, workload("json", "JSON over HTTP/1.1, 16 callers, 64 B", 16, 64, dialJSON))
}

func workload(name, about string, callers, size int, dial func(addr string) (echo.Client, error)) harness.Workload {
	entry := func(peer string, serve func() (string, error)) harness.Entry {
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
				client, err := dial(server.Addr)
				if err != nil {
					return err
				}
				calls, err := client.Checked(callers, size)
				if err != nil {
					return err
				}
				return r.Calls(calls)
			},
		}
	}
	return harness.Workload{
		Name: name, About: about, Columns: harness.CallColumns,
		Entries: []harness.Entry{entry(harness.Subject, serveStagecoach), entry(connectName, serveConnect)},
	}
}

func newGRPCClient(addr string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
}

func shared(caller echo.Caller) echo.Client {
	return func() (echo.Caller, error) { return caller, nil }
}

func dialGRPC(addr string) (echo.Client, error) {
	cc, err := newGRPCClient(addr)
	return shared(func(ctx context.Context, request []byte) ([]byte, error) {
		var response Bytes
		err := cc.Invoke(ctx, echoPath, wrapperspb.Bytes(request), &response)
		return response.GetValue(), err
	}), err
}

// dialStream makes each call the receipt of one item, which it checks itself.
func dialStream(addr string) (echo.Client, error) {
	cc, err := newGRPCClient(addr)
	if err != nil {
		return nil, err
	}
	stream, err := cc.NewStream(context.Background(), &grpc.StreamDesc{ServerStreams: true}, floodPath)
	if err != nil {
		return nil, err
	}
	want := echo.Payload(1, 64)
	return shared(func(_ context.Context, request []byte) ([]byte, error) {
		var item Bytes
		err := stream.RecvMsg(&item)
		if err == nil && !bytes.Equal(item.GetValue(), want) {
			err = errors.New("an item differs from the request")
		}
		return request, err
	}), errors.Join(stream.SendMsg(wrapperspb.Bytes(want)), stream.CloseSend())
}

func dialJSON(addr string) (echo.Client, error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}
	return shared(func(ctx context.Context, body []byte) (reply []byte, _ error) {
		text, _ := json.Marshal(body) // bytes always have a JSON form
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+echoPath, bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := client.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		err = json.NewDecoder(response.Body).Decode(&reply)
		return reply, err
	}), nil
}
