package dispatch

import (
	"context"
	"errors"
	"io"
)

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
	x.call.Method, x.call.Headers, x.call.Lane, x.call.payload = d.sig, o.headers, d.sig.Lane, x
	if o.hasLane {
		x.call.Lane = o.lane
	}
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
	inner, ok := errors.AsType[*Error](err)
	if ok && !errors.Is(err, io.EOF) {
		return err
	}
	e := Flatten(err, Application, Unknown) // an interceptor's own error
	if ok {
		e.Outcome = inner.Outcome
	}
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
