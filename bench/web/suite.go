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
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
)

func init() { harness.Register("web", suite) }

func suite() []harness.Workload {
	peers := func(dial func(echo.Setup, harness.Endpoint) (echo.Client, error)) []echo.Peer {
		return []echo.Peer{{Name: harness.Subject, Serve: serveStagecoach, Dial: dial}, {Name: connectName, Serve: serveConnect, Dial: dial}}
	}
	near := harness.Faster(0.9, connectName)
	return []harness.Workload{
		echo.Setup{Callers: 64, Size: 64}.Workload("64x64B", "gRPC, 64 callers, 64 B", peers(dialGRPC), near),
		echo.Setup{Callers: 1, Size: 64}.Workload("1x64B", "gRPC, 1 caller, 64 B", peers(dialGRPC), near),
		echo.Setup{Callers: 64, Size: 4 << 10}.Workload("64x4KiB", "gRPC, 64 callers, 4 KiB", peers(dialGRPC), near),
		echo.Setup{Callers: 8, Size: 1 << 20}.Workload("8x1MiB", "gRPC, 8 callers, 1 MiB", peers(dialGRPC), near),
		echo.Setup{Callers: 1, Size: 64}.Workload("items", "the items of a gRPC stream, 64 B", peers(dialStream), near),
		echo.Setup{Callers: 16, Size: 64}.Workload("json", "JSON over HTTP/1.1, 16 callers, 64 B", peers(dialJSON)),
	}
}

func dialGRPC(_ echo.Setup, e harness.Endpoint) (echo.Client, error) {
	cc, err := echo.NewPlainGRPCClient(e.Addr)
	return echo.Caller(func(ctx context.Context, request []byte) ([]byte, error) {
		var response Bytes
		err := cc.Invoke(ctx, echoPath, wrapperspb.Bytes(request), &response)
		return response.GetValue(), err
	}).Shared(), err
}

// dialStream makes each call the receipt of one item, which it checks itself.
func dialStream(s echo.Setup, e harness.Endpoint) (echo.Client, error) {
	cc, err := echo.NewPlainGRPCClient(e.Addr)
	if err != nil {
		return nil, err
	}
	stream, err := cc.NewStream(context.Background(), &grpc.StreamDesc{ServerStreams: true}, floodPath)
	if err != nil {
		return nil, err
	}
	want := echo.Payload(1, s.Size)
	return echo.Caller(func(_ context.Context, request []byte) ([]byte, error) {
		var item Bytes
		err := stream.RecvMsg(&item)
		if err == nil && !bytes.Equal(item.GetValue(), want) {
			err = echo.ErrWrongReply
		}
		return request, err
	}).Shared(), errors.Join(stream.SendMsg(wrapperspb.Bytes(want)), stream.CloseSend())
}

func dialJSON(_ echo.Setup, e harness.Endpoint) (echo.Client, error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}
	return echo.Caller(func(ctx context.Context, body []byte) (reply []byte, _ error) {
		text, _ := json.Marshal(body) // bytes always have a JSON form
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+e.Addr+echoPath, bytes.NewReader(text))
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
	}).Shared(), nil
}
