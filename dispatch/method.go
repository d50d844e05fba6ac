package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
)

// Method is a typed operation of a protocol. Make one with NewMethod.
//
// In process nothing is encoded, so the handler gets the caller's very value:
// neither side may change a request or a response once it has passed it on.
type Method[Req, Res any] struct {
	*declaration[Req, Res]
}

// NewMethod declares a method. If Req or Res cannot cross a wire and arrive
// equal, the method works in process, and a server or client refuses it with
// the reason.
func NewMethod[Req, Res any](p Protocol, name string, options ...Option) Method[Req, Res] {
	return Method[Req, Res]{declare[Req, Res](p, name, Unary, options)}
}

// Call runs the method at target and waits for its result. ctx's deadline, or
// DefaultTimeout, and its cancellation reach the handler.
func (m Method[Req, Res]) Call(ctx context.Context, target Target, req Req) (Res, error) {
	x := m.exchange(ctx, req)
	if err := x.await(ctx, target); err != nil {
		var zero Res
		return zero, err
	}
	return x.res, nil
}

// Send queues a one-way call, and waits while the receiver is behind. After a nil
// result the call no longer depends on ctx and is never shed; if a stop or a
// broken connection keeps it from its handler, it is reported as a dead letter.
func (m Method[Req, Res]) Send(ctx context.Context, target Target, req Req) error {
	x := m.exchange(ctx, req)
	x.call.OneWay = true
	return x.do(ctx, target)
}

// Handle returns the route that answers the method with f. f's error is just its
// answer; its panic fails the call and restarts the handler.
func (m Method[Req, Res]) Handle(f func(context.Context, Req) (Res, error)) Route {
	return m.route(answers, f == nil, func(ctx context.Context, j *Job, req Req, r *result) error {
		res, err := f(ctx, req)
		if err != nil {
			return err
		}
		return m.respond(j, res, r)
	})
}

// HandleLater is Handle for a method that answers after it has returned, from any
// goroutine. Its context lasts until then, or until the caller gives up. A
// service actor that crashes fails the replies that it kept.
func (m Method[Req, Res]) HandleLater(f func(context.Context, Req, actor.Reply[Res])) Route {
	return m.route(keeps, f == nil, func(ctx context.Context, j *Job, req Req, _ *result) error {
		var reply actor.Reply[Res]
		if !j.oneWay() {
			reply = actor.ReplyTo(func(res Res, err error) {
				r := &result{started: true}
				if err == nil {
					err = m.respond(j, res, r)
				}
				j.answerLater(r, err)
			})
		}
		f(ctx, req, reply)
		return nil
	})
}

// Route is a method or a stream together with its handler.
type Route struct {
	sig     *Signature
	manner  manner
	missing bool // the handler is nil
	run     func(context.Context, *Job, *result) error
}

// Routes is what a service actor handles.
type Routes []Route

// manner is how a route's handler finishes a job.
type manner uint8

const (
	answers manner = iota // by returning
	keeps                 // later, by a Reply or a Sender
	flows                 // by returning, on a goroutine of its own
	watches               // there is no handler: the job ends with the service
)

func (d *declaration[Req, Res]) route(how manner, missing bool, run func(context.Context, *Job, Req, *result) error) Route {
	if d == nil {
		return Route{}
	}
	return Route{d.sig, how, missing, func(ctx context.Context, j *Job, r *result) (err error) {
		var req Req
		switch body := j.body; {
		case d.sig.Shape == TwoWay:
		case j.local != nil:
			req = *j.local.call.payload.request().(*Req)
		default:
			j.body = nil // its slab may outlive it
			if req, err = d.req.Decode(body); err != nil {
				j.body = body // for a dead letter
				return fmt.Errorf("%w: the request of %v: %w", Invalid, d.sig, err)
			}
		}
		r.started = true
		return run(ctx, j, req, r)
	}}
}

// respond encodes res at once, while the handler still owns what it refers to.
func (d *declaration[Req, Res]) respond(j *Job, res Res, r *result) (err error) {
	switch {
	case j.oneWay():
	case j.local != nil:
		r.value = res
	default:
		if r.body, err = d.res.Append(j.origin.link.Buffer(d.res.Size(res)), res); err != nil {
			return fmt.Errorf("%w: the response of %v: %w", Internal, d.sig, err)
		}
	}
	return nil
}

// exchange is a Call and its typed values, in one allocation.
type exchange[Req, Res any] struct {
	call Call
	of   *declaration[Req, Res]
	req  Req
	res  Res
}

func (d *declaration[Req, Res]) exchange(ctx context.Context, req Req) *exchange[Req, Res] {
	o := outgoingOf(ctx)
	x := &exchange[Req, Res]{of: d, req: req}
	if d == nil {
		return x
	}
	x.call.Method, x.call.Headers, x.call.Lane, x.call.payload = d.sig, o.headers, cmp.Or(o.lane, d.sig.Lane), x
	return x
}

// await is do with a deadline.
func (x *exchange[Req, Res]) await(ctx context.Context, target Target) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, DefaultTimeout)
		defer cancel()
	}
	return x.do(ctx, target)
}

func (x *exchange[Req, Res]) do(ctx context.Context, target Target) error {
	switch {
	case x.of == nil:
		return Errorf(Invalid, NotRun, "the method is zero; make it with NewMethod, NewStream or NewDuplex")
	case target == nil:
		return Errorf(Invalid, NotRun, "%v: the target is nil", x.of.sig)
	case ctx.Err() != nil:
		return ContextError(ctx, NotRun)
	}
	err := target.Do(ctx, &x.call)
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[*Error](err); ok {
		return err
	}
	e := Flatten(err, Application, Unknown) // an interceptor's own error
	e.Cause = err
	return e
}

func (x *exchange[Req, Res]) size() int         { return x.of.req.Size(x.req) }
func (x *exchange[Req, Res]) request() any      { return &x.req }
func (x *exchange[Req, Res]) respond(value any) { x.res, _ = value.(Res) }

func (x *exchange[Req, Res]) encode(buf []byte) ([]byte, error) {
	if x.of.sig.Shape == TwoWay {
		return buf, nil
	}
	return x.of.req.Append(buf, x.req)
}

func (x *exchange[Req, Res]) decode(body []byte) (err error) {
	x.res, err = x.of.res.Decode(body)
	return err
}

// kind returns the kind of frame that carries the call.
func (c *Call) kind() codec.Kind {
	switch {
	case c.OneWay:
		return codec.Send
	case c.Pipe != nil:
		return codec.Open
	}
	return codec.Call
}

// Frame returns the request as a frame, less its id, route, time and body.
func (c *Call) Frame() codec.Frame {
	return codec.Frame{Kind: c.kind(), Lane: uint8(c.Lane), Key: c.Key, Headers: c.Headers}
}
