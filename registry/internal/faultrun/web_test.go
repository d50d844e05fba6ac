package faultrun

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/proto"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Callers over HTTP use package connect's client, and learn an outcome as docs/web.md says.

// webClient is one pool of connections, of HTTP/1.1 or HTTP/2.
type webClient struct {
	transport *http.Transport
	url       string
	http2     bool
}

func (s *site) newClient(http2 bool) *webClient {
	c := &webClient{&http.Transport{DialContext: s.dial, Protocols: protocols(!http2, http2)}, "http://" + siteAddress, http2}
	if s.world.secure {
		c.transport.TLSClientConfig, c.url = clientTLS.Clone(), "https://"+siteAddress
	}
	return c
}

// narrowToHTTP turns an op into one that HTTP can carry.
func (c *caller) narrowToHTTP(o *op) {
	switch {
	case o.form == send:
		o.form = call
	case o.form == duplex && !c.web.http2: // package connect has none there
		o.form = stream
	}
	if o.form == call && o.service != keyed && c.dice.oneIn(2) {
		o.method = pick(c.dice, protoPlain, protoIdempotent, protoOnce, protoLater, protoLaterOnce)
	}
	if c.gentle && o.conduct == hangs && o.cancelAfter >= 0 {
		o.timeout = endless
	}
}

func (c *caller) exchangeOverHTTP(ctx context.Context, o *op) error {
	client, req := c.connectClient(ctx, o), o.body(request, o.size)
	switch o.form {
	case stream:
		in, err := client.CallServerStream(ctx, connect.NewRequest(&req))
		if err != nil {
			return fromConnect(err)
		}
		defer in.Close()
		return c.read(ctx, o, webReceiver(func() (*[]byte, error) {
			if in.Receive() {
				return in.Msg(), nil
			}
			return nil, cmp.Or(in.Err(), io.EOF)
		}))
	case duplex:
		both := client.CallBidiStream(ctx)
		_ = both.Send(nil) // this sends the headers; the receiver has the reason for a failure
		defer func() { _ = both.CloseResponse() }()
		c.startWriting(ctx, o, webSender{both})
		return c.read(ctx, o, webReceiver(both.Receive))
	}
	res, err := client.CallUnary(ctx, connect.NewRequest(&req))
	if err != nil {
		return fromConnect(err)
	}
	c.expect(o.matches(*res.Msg, response, o.reply), o, "its response is not its own")
	return nil
}

// connectClient picks a protocol for one op.
func (c *caller) connectClient(ctx context.Context, o *op) *connect.Client[[]byte, []byte] {
	sig := map[form]dispatch.Declaration{call: o.method, stream: feed, duplex: echo}[o.form].Signature()
	options := []connect.ClientOption{
		pick(c.dice, connect.WithClientOptions(), connect.WithGRPC(), connect.WithGRPCWeb()),
		connect.WithCodec(webCodec{asJSON: sig.Protocol.Name == protocol.Name}),
	}
	if c.dice.oneIn(8) {
		options = append(options, connect.WithSendGzip())
	} else { // compressing replies would take most of the run's time
		options = append(options, connect.WithAcceptCompression("gzip", nil, nil))
	}
	return connect.NewClient[[]byte, []byte](webRequest{ctx, o}, c.web.url+"/"+sig.Protocol.Name+"/"+sig.Name, options...)
}

// webRequest is the HTTP client of one op.
type webRequest struct {
	ctx context.Context
	*op
}

func (o webRequest) Do(r *http.Request) (*http.Response, error) {
	r.Header.Set("Stagecoach-Service", o.service)
	r.Header.Set("Stagecoach-Key", o.key)
	r.Header.Set("Stagecoach-Lane", o.lane.String())
	r.Header.Set("Connect-Timeout-Ms", cmp.Or(r.Header.Get("Connect-Timeout-Ms"), "1")) // package connect leaves out a shorter one
	r.Header.Set("Ticket", hex.EncodeToString(o.ticket()))
	r.Header.Set("Accept-Encoding", cmp.Or(r.Header.Get("Accept-Encoding"), "identity"))
	response, err := o.caller.web.transport.RoundTrip(r)
	if err == nil && o.form == duplex { // net/http does not watch the context while it waits for the request's body
		context.AfterFunc(o.ctx, func() { response.Body.Close() })
	}
	return response, err
}

// webCodec sends bytes as a JSON string, or as if they were a protobuf message.
type webCodec struct{ asJSON bool }

func (c webCodec) Name() string { return map[bool]string{true: "json", false: "proto"}[c.asJSON] }

func (c webCodec) Marshal(v any) ([]byte, error) {
	body := append([]byte{}, *v.(*[]byte)...) // nil would be null
	if c.asJSON {
		return json.Marshal(body)
	}
	return body, nil
}

func (c webCodec) Unmarshal(data []byte, into any) error {
	if status, ok := into.(proto.Message); ok {
		return proto.Unmarshal(data, status)
	}
	if c.asJSON {
		return json.Unmarshal(data, into)
	}
	return opaque{}.Decode(data, into)
}

type webSender struct {
	stream *connect.BidiStreamForClient[[]byte, []byte]
}

func (s webSender) Send(_ context.Context, item []byte) error { return s.stream.Send(&item) }
func (s webSender) Close(error)                               { _ = s.stream.CloseRequest() }

type webReceiver func() (*[]byte, error)

func (webReceiver) Release() {}

func (next webReceiver) Recv(context.Context) ([]byte, error) {
	item, err := next()
	switch {
	case errors.Is(err, io.EOF):
		return nil, io.EOF
	case err != nil:
		return nil, fromConnect(err)
	}
	return *item, nil
}

var webOutcomes = map[string]dispatch.Outcome{"not-run": dispatch.NotRun, "failed": dispatch.Failed}

// fromConnect reads an error as Canceled unless the server has stated its code.
func fromConnect(err error) error {
	failure, _ := errors.AsType[*connect.Error](err)
	out := &dispatch.Error{Code: dispatch.Canceled, Outcome: webOutcomes[failure.Meta().Get("Stagecoach-Outcome")], Message: err.Error()}
	for _, detail := range failure.Details() {
		if info, ok := must(detail.Value()).(*errdetails.ErrorInfo); ok {
			out.Kind, out.Code = info.Reason, codeNamed(info.Metadata["code"])
		}
	}
	return out
}

func codeNamed(name string) dispatch.Code {
	for code := range dispatch.DataLoss + 1 {
		if code.Error() == name {
			return code
		}
	}
	return dispatch.Invalid // which no op may end with
}
