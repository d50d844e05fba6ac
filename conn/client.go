package conn

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// Client is a dispatch.Target for the services of one server, and is safe for any
// goroutine. It connects on first use and again whenever it must. Shutdown lets
// the calls in flight finish and waits until its sends are handled; Stop drops them.
type Client struct {
	actor.Handle

	// All fixed.
	ref              actor.Ref[event]
	cfg              ClientConfig
	network, address string
	id               string
	buffers          buffers
	spare            chan *request
	express          *express
}

// Dial returns a client for "host:port" or "unix:path". It does not connect yet,
// so the server need not be up.
func Dial(parent actor.Parent, address string, cfg ClientConfig) (_ *Client, err error) {
	c := &Client{id: rand.Text(), buffers: newBuffers(256), spare: make(chan *request, 512), express: newExpress()}
	if c.cfg, err = cfg.withDefaults(); err != nil {
		return nil, err
	}
	if c.network, c.address, err = parseAddress(address); err != nil {
		return nil, err
	}
	if host, _, _ := net.SplitHostPort(c.address); c.network == "tcp" {
		host, _, _ = strings.Cut(host, "%") // an IPv6 zone is no part of the name
		local := host == "" || strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback() || net.ParseIP(host).IsUnspecified()
		if cfg.TLS == nil && !cfg.Plaintext && cfg.Dialer == nil && !local {
			return nil, errPlaintext(address, "ClientConfig")
		}
		if cfg.TLS != nil && cfg.TLS.ServerName == "" {
			c.cfg.TLS = cfg.TLS.Clone()
			c.cfg.TLS.ServerName = host
		}
	}

	if t := c.cfg.TLS; t != nil && t.ServerName == "" && !t.InsecureSkipVerify {
		return nil, fmt.Errorf("conn: %q has no host name to check the server's certificate against; set ClientConfig.TLS.ServerName", address)
	}

	a := newAgent(c)
	spec := actor.Spec{Name: "client " + address + "#", Mailbox: 512, Children: actor.Policy{Strategy: actor.Dynamic}}
	if c.ref, err = actor.Loop(parent, spec, a.start); err != nil {
		return nil, err
	}
	c.Handle = c.ref.Handle
	actor.Attach(c.Handle, c.report)
	return c, nil
}

// request is one call, send or stream on its way through a client.
type request struct {
	// The caller sets these, and then leaves all to the agent until a verdict.
	client   *Client
	call     *dispatch.Call
	body     []byte
	deadline time.Time
	verdicts chan verdict // has room for one; nil for a send that holds a permit
	attempt  uint32
	replay   retry.Doubt // an earlier attempt may have run
	renewed  bool        // it has been repeated with a fresh credential
	lost     *lostCall   // its last attempt, if the server may yet say that it is missing
	id       uint64      // of the first attempt that was sent

	// The agent's, while it has the request.
	route *route
	place place
}

// verdict ends one attempt.
type verdict struct {
	body  []byte
	err   *dispatch.Error
	retry bool // another attempt is safe, and worth making
	renew bool // the next attempt gets a fresh credential, and so is made at once
}

// cancellation tells the agent that a caller has given up. A verdict follows, if
// none has been given.
type cancellation struct{ request *request }

func (r *request) undelivered() []any {
	if r.verdicts == nil {
		return []any{r.call.Letter()}
	}
	r.verdicts <- verdict{err: r.client.stopped(dispatch.NotRun)}
	return nil
}

func (c *Client) stopped(outcome dispatch.Outcome) *dispatch.Error {
	return dispatch.Errorf(dispatch.Unavailable, outcome, "the client for %s: %w", c.address, actor.ErrStopped)
}

// Do implements dispatch.Target.
func (c *Client) Do(ctx context.Context, call *dispatch.Call) error {
	var err *dispatch.Error
	if call.OneWay {
		err = c.send(ctx, call)
	} else {
		err = c.call(ctx, call)
	}
	if err != nil {
		return err
	}
	return nil
}

// send needs no answer from the agent if it can take a permit.
func (c *Client) send(ctx context.Context, call *dispatch.Call) *dispatch.Error {
	body, err := call.Encode(noBuffer)
	if err != nil {
		return err
	}
	if route := c.express.find(call); route != nil && len(body)+len(call.Key) <= expressSize && len(call.Headers) == 0 {
		select {
		case r := <-route.permits:
			if r.client, r.call, r.body, r.route = c, call, body, route; !tell(c.ref, r) {
				return c.stopped(dispatch.NotRun)
			}
			return nil
		default:
		}
	}
	r := &request{client: c, call: call, body: body, verdicts: make(chan verdict, 1)}
	_, err = c.persist(ctx, r, func() *dispatch.Error { return nil })
	return err
}

// noBuffer is for the body of a send, which is kept until it is credited.
func noBuffer(int) []byte { return nil }

func (c *Client) call(ctx context.Context, call *dispatch.Call) *dispatch.Error {
	var r *request
	select {
	case r = <-c.spare:
	default:
		r = &request{client: c, verdicts: make(chan verdict, 1)}
	}
	if r.call = call; call.Pipe == nil {
		r.deadline, _ = ctx.Deadline()
	} else {
		r.deadline, _ = call.Pipe.Context().Deadline()
	}
	body, err := c.persist(ctx, r, func() (err *dispatch.Error) {
		r.body, err = call.Encode(c.buffers.get)
		return err
	})
	if err != nil || call.Pipe != nil {
		return err
	}
	if ctx.Err() == nil { // so no cancellation refers to it
		*r = request{client: c, verdicts: r.verdicts}
		offer(c.spare, r)
	}
	return call.Decode(body)
}

// attempt gets exactly one verdict: the agent gives one for each request that it
// takes, at the latest when it ends, and one that it never takes is Undelivered.
func (c *Client) attempt(ctx context.Context, r *request) verdict {
	if err := c.ref.Send(ctx, event{r}); errors.Is(err, actor.ErrStopped) {
		return verdict{err: c.stopped(dispatch.NotRun)}
	} else if err != nil {
		return verdict{err: dispatch.ContextError(ctx, dispatch.NotRun)}
	}
	select {
	case v := <-r.verdicts:
		return v
	case <-ctx.Done():
	}
	tell(c.ref, cancellation{r})
	v := <-r.verdicts
	if v.err != nil && v.err.Code == dispatch.Canceled {
		v.err = dispatch.ContextError(ctx, v.err.Outcome)
	}
	v.retry, v.renew = false, false
	return v
}

// frame returns the request as it goes on the wire.
func (r *request) frame(now time.Time) codec.Frame {
	f := r.call.Frame()
	f.ID, f.Attempt, f.Route, f.Body = r.id, r.attempt, &r.route.Route, r.body
	if r.replay {
		f.Flags = codec.Replay
	}
	if !r.deadline.IsZero() {
		f.Timeout = max(r.deadline.Sub(now), 1)
	}
	return f
}
