package dispatch

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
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
func (m Method[Req, Res]) Call(ctx context.Context, target Target, req Req) (res Res, _ error) {
	if err := m.check(ctx, target); err != nil {
		return res, err
	}
	var to address
	to.init(ctx, m.sig)
	if s := inProcess(target, &to); s != nil {
		c := &withRequest[localCall, Req]{req: req}
		if err := s.call(ctx, &c.job, &to, &c.req); err != nil {
			return res, err
		}
		res, _ = c.job.value.(Res)
		return res, nil
	}
	x := m.exchange(&to, req)
	if err := x.await(ctx, target); err != nil {
		return res, err
	}
	return x.response(), nil
}

// Send queues a one-way call, and waits while the receiver is behind. After a nil
// result the call no longer depends on ctx and is never shed; if a stop or a
// broken connection keeps it from its handler, it is reported as a dead letter.
func (m Method[Req, Res]) Send(ctx context.Context, target Target, req Req) error {
	if err := m.check(ctx, target); err != nil {
		return err
	}
	var to address
	to.init(ctx, m.sig)
	if s := inProcess(target, &to); s != nil {
		send := &withRequest[localSend, Req]{req: req}
		return s.send(ctx, &send.job, &to, &send.req).orNil()
	}
	x := m.exchange(&to, req)
	x.call.OneWay = true
	return x.do(ctx, target)
}

// withRequest is a job of this process and its request, in one allocation.
type withRequest[Job, Req any] struct {
	job Job
	req Req
}

// Handle returns the route that answers the method with f. f's error is just its
// answer; its panic fails the call and restarts the handler.
func (m Method[Req, Res]) Handle(f func(context.Context, Req) (Res, error)) Route {
	return m.route(unary, f == nil, func(ctx context.Context, j *job, req Req, r *result) error {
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
	return m.route(deferred, f == nil, func(ctx context.Context, j *job, req Req, _ *result) error {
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
