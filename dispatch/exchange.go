package dispatch

import (
	"context"
	"errors"
	"io"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// exchange is a Call and its typed values, in one allocation.
type exchange[Req, Res any] struct {
	call Call
	of   *declaration[Req, Res]
	req  Req
	res  Res
	// first takes the place of res once an interceptor could have copied the call.
	first chan *Res
}

// check returns why no call can be made, or nil.
func (d *declaration[Req, Res]) check(ctx context.Context, target Target) error {
	switch {
	case d == nil:
		return Errorf(Invalid, NotRun, "the method is zero; make it with NewMethod, NewStream or NewDuplex")
	case target == nil:
		return Errorf(Invalid, NotRun, "%v: the target is nil", d.sig)
	case ctx.Err() != nil:
		return contextError(ctx, NotRun)
	}
	return nil
}

func (d *declaration[Req, Res]) exchange(to *address, req Req) *exchange[Req, Res] {
	x := &exchange[Req, Res]{of: d, req: req}
	x.call.Method, x.call.Headers, x.call.Lane, x.call.payload = d.sig, to.headers, to.lane, x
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
	err := target.Do(ctx, &x.call)
	if err == nil {
		return nil
	}
	inner, ok := errors.AsType[*Error](err)
	if ok && !errors.Is(err, io.EOF) {
		return err
	}
	e := flatten(err, Application, Unknown) // an interceptor's own error
	if ok {
		e.Outcome = inner.Outcome
	}
	e.Cause = err
	return e
}

func (x *exchange[Req, Res]) size() int    { return x.of.req.Size(x.req) }
func (x *exchange[Req, Res]) request() any { return &x.req }

func (x *exchange[Req, Res]) encode(buf []byte) ([]byte, error) {
	if x.of.sig.Shape == TwoWay {
		return buf, nil
	}
	return x.of.req.Append(buf, x.req)
}

func (x *exchange[Req, Res]) decode(body []byte) error {
	res, err := x.of.res.Decode(body)
	if err == nil {
		x.keep(res)
	}
	return err
}

func (x *exchange[Req, Res]) respond(value any) {
	res, _ := value.(Res)
	x.keep(res)
}

func (x *exchange[Req, Res]) share() {
	if x.first == nil {
		x.first = make(chan *Res, 1)
	}
}

func (x *exchange[Req, Res]) keep(res Res) {
	if x.first == nil {
		x.res = res
	} else {
		chans.Offer(x.first, new(res))
	}
}

func (x *exchange[Req, Res]) response() Res {
	if res, ok := chans.Poll(x.first); ok {
		return *res
	}
	return x.res
}
