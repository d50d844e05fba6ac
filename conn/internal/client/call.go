package client

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/retry"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// request is one call, send or stream on its way through a client. Its caller owns it
// between attempts, and the loop during one.
type request struct {
	client   *Client
	call     *dispatch.Call
	stream   *transport.StreamEnd // that it opens, or nil
	body     []byte
	deadline time.Time
	results  chan attemptResult // has room for one; nil for a send that has been accepted
	id       uint64             // of the first attempt that was sent
	attempt  uint32
	replay   retry.Doubt // an earlier attempt may have run
	renewed  bool        // it has been repeated with a fresh credential
	passedOn bool        // it is a send that a handler makes on its own protocol; see overfill.go
	lost     *lostCall   // its last attempt, if the server may yet say that it is missing

	lastConn net.Conn // that an attempt went out on, or nil

	method *methodState
	place  place
	memory *requestMemory // the caller's
}

// requestMemory is what a request keeps from one call to the next.
type requestMemory struct {
	spare  []byte // for a small body
	lent   []byte // the small body of the attempt in hand
	buffer func(size int) []byte
}

func (c *Client) newRequest() *request {
	if r, ok := chans.Poll(c.spare); ok {
		return r
	}
	m := new(requestMemory)
	m.buffer = func(size int) (buf []byte) {
		if size > socket.SmallBody {
			return c.buffers.Get(size)
		}
		buf, m.spare = m.spare, nil
		return buf
	}
	return &request{client: c, results: make(chan attemptResult, 1), memory: m}
}

// recycle takes back the request of a call that has its reply, and so has been written.
func (c *Client) recycle(r *request) {
	m := r.memory
	if cap(m.lent) <= socket.SmallBody {
		m.spare = m.lent[:0]
	}
	m.lent = nil
	*r = request{client: c, results: r.results, memory: m}
	chans.Offer(c.spare, r)
}

// place is where the loop has a request.
type place struct {
	waiting *flow.Waiting[*request]
	sentOn  *connection
	size    int         // of its body, once it is sent
	open    *openStream // once its stream is open
}

// attemptResult ends one attempt.
type attemptResult struct {
	body  []byte
	err   *dispatch.Error
	retry bool // another attempt is safe, and worth making
	renew bool // the next attempt gets a fresh credential, and so is made at once
}

// cancellation tells the loop that a caller has given up. A result follows, if none
// has been given.
type cancellation struct{ request *request }

// accepted reports that the request is a send whose sender has gone on.
func (r *request) accepted() bool { return r.results == nil }

// Undelivered settles a request that the loop never took.
func (r *request) Undelivered() []any {
	if r.accepted() {
		return []any{bridge.Letter(r.call)}
	}
	r.results <- attemptResult{err: r.client.stopped(dispatch.NotRun)}
	return nil
}

// Do carries out a call, a send or the opening of a stream.
func (c *Client) Do(ctx context.Context, call *dispatch.Call) *dispatch.Error {
	switch {
	case call.OneWay:
		return c.send(ctx, call)
	case bridge.Stream(call) != nil:
		return c.open(ctx, call)
	}
	return c.call(ctx, call)
}

func (c *Client) open(ctx context.Context, call *dispatch.Call) *dispatch.Error {
	if taken := c.streams.Take(); !taken {
		return dispatch.Errorf(dispatch.Overloaded, dispatch.NotRun,
			"the client for %s has %d streams open; end some, or raise ClientConfig.Streams", c.address.Dial, c.cfg.Streams)
	}
	if err := c.call(ctx, call); err != nil {
		c.streams.Free()
		return err
	}
	c.streams.FreeAfter(bridge.Stream(call))
	return nil
}

// send needs no answer from the loop if it can take a permit.
func (c *Client) send(ctx context.Context, call *dispatch.Call) *dispatch.Error {
	body, err := bridge.Encode(call, noBuffer)
	if err != nil {
		return err
	}
	r := c.permits.take(call, len(body))
	if r == nil {
		return c.awaitSend(ctx, &request{client: c, call: call, body: body, results: make(chan attemptResult, 1)})
	}
	r.client, r.call, r.body = c, call, body
	if taken := socket.Tell(c.loop, r); !taken {
		return c.stopped(dispatch.NotRun)
	}
	return nil
}

// noBuffer is for the body of a send, which is kept until it is handled.
func noBuffer(int) []byte { return nil }

func (c *Client) call(ctx context.Context, call *dispatch.Call) *dispatch.Error {
	r, stream := c.newRequest(), bridge.Stream(call)
	r.call, r.stream = call, stream
	if stream == nil {
		r.deadline, _ = ctx.Deadline()
	} else {
		r.deadline, _ = stream.Context().Deadline()
	}
	body, err := c.persist(ctx, r)
	if err != nil || stream != nil {
		return err
	}
	if ctx.Err() == nil { // else the loop may still get a cancellation that points to r
		c.recycle(r)
	}
	return bridge.Decode(call, body)
}

// persist makes attempts until one succeeds, or another would be unsafe or in vain.
func (c *Client) persist(ctx context.Context, r *request) ([]byte, *dispatch.Error) {
	for failures := 0; ; {
		result := c.attempt(ctx, r)
		bridge.Sent(r.call, r.lastConn)
		if result.err == nil {
			return result.body, nil
		}
		r.replay.Record(result.err.Outcome)
		if r.id != 0 {
			r.attempt++
		}
		if result.renew {
			continue
		}

		pause := retry.Pause(failures, result.err.RetryAfter)
		failures++
		deadline, limited := ctx.Deadline()
		pinned := bool(r.replay) && r.call.Method.AtMostOnce // no other server can take it
		if !result.retry || c.cfg.FailFast && !pinned || failures >= c.cfg.Attempts || limited && time.Until(deadline) <= pause {
			return nil, r.replay.Apply(new(*result.err)) // a copy, since callers may share the error
		}
		if slept := chans.Sleep(ctx, pause); !slept {
			return nil, r.replay.Apply(bridge.ContextError(ctx, dispatch.NotRun))
		}
	}
}

// attempt gets exactly one result: the loop gives one for each request that it takes,
// at the latest when it ends, and one that it never takes is Undelivered.
func (c *Client) attempt(ctx context.Context, r *request) attemptResult {
	if !r.call.OneWay { // the responder may still have the body of the last attempt, or have freed it
		var err *dispatch.Error
		r.body, err = bridge.Encode(r.call, r.memory.buffer)
		if err != nil {
			return attemptResult{err: err}
		}
		r.memory.lent = r.body
	}
	switch err := c.loop.Send(ctx, socket.Event{Message: r}); {
	case errors.Is(err, actor.ErrStopped):
		return attemptResult{err: c.stopped(dispatch.NotRun)}
	case err != nil:
		return attemptResult{err: bridge.ContextError(ctx, dispatch.NotRun)}
	}
	select {
	case result := <-r.results:
		return result
	case <-ctx.Done():
	}
	socket.Tell(c.loop, cancellation{r})
	result := <-r.results
	if result.err != nil && result.err.Code == dispatch.Canceled {
		result.err = bridge.ContextError(ctx, result.err.Outcome)
	}
	result.retry, result.renew = false, false
	return result
}

// transient reports whether the cause of err may go away by itself.
func transient(err *dispatch.Error) bool {
	return err.Code == dispatch.Unavailable || err.Code == dispatch.Overloaded
}
