package features

import (
	"context"
	"encoding/json"
	"math"
	"net/http"

	"connectrpc.com/connect"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/bench/web"
	"github.com/stagecoach/stagecoach/dispatch"
)

// A webProtocol is one that package web speaks. The client is connect-go's, on its defaults.
type webProtocol struct {
	http2   bool
	options []connect.ClientOption
}

var (
	grpcProto    = webProtocol{true, []connect.ClientOption{connect.WithGRPC()}}
	grpcWebProto = webProtocol{false, []connect.ClientOption{connect.WithGRPCWeb()}}
	connectProto = webProtocol{false, nil}
	connectJSON  = webProtocol{false, []connect.ClientOption{connect.WithCodec(jsonCodec{})}}
)

// jsonCodec lets connect-go send values that are not protobuf messages.
type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

// A webClient calls one method.
type webClient[Req, Res any] struct {
	*connect.Client[Req, Res]
	transport *http.Transport
}

func overWeb[Req, Res any](p webProtocol, method dispatch.Declaration) way[webClient[Req, Res]] {
	return way[webClient[Req, Res]]{web.Offer, func(e harness.Endpoint) (webClient[Req, Res], error) {
		transport := &http.Transport{Protocols: new(http.Protocols), MaxIdleConnsPerHost: math.MaxInt}
		transport.Protocols.SetHTTP1(!p.http2)
		transport.Protocols.SetUnencryptedHTTP2(p.http2)
		url := "http://" + e.Addr + pathOf(method)
		return webClient[Req, Res]{connect.NewClient[Req, Res](&http.Client{Transport: transport}, url, p.options...), transport}, nil
	}}
}

func pathOf(method dispatch.Declaration) string {
	return "/" + method.Signature().Protocol.Name + "/" + method.Signature().Name
}

// call names no key if key is empty.
func (c webClient[Req, Res]) call(ctx context.Context, key string, req *Req) (*Res, error) {
	request := connect.NewRequest(req)
	if key != "" {
		request.Header().Set("Stagecoach-Key", key)
	}
	response, err := c.CallUnary(ctx, request)
	if err != nil {
		return new(Res), err
	}
	return response.Msg, nil
}
