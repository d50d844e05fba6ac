package dispatch

import (
	"context"
	"fmt"
)

// Route is a method or a stream together with its handler.
type Route struct {
	sig     *Signature
	mode    mode
	missing bool // the handler is nil
	run     func(context.Context, *job, *result) error
}

// Routes is what a service actor handles.
type Routes []Route

// mode is how a route's handler finishes a job.
type mode uint8

const (
	unary     mode = iota // by returning
	deferred              // later, by a Reply or a Sender
	streaming             // by returning, on a goroutine of its own
)

func (d *declaration[Req, Res]) route(how mode, missing bool, run func(context.Context, *job, Req, *result) error) Route {
	if d == nil {
		return Route{}
	}
	return Route{d.sig, how, missing, func(ctx context.Context, j *job, r *result) error {
		req, err := d.requestOf(j)
		if err != nil {
			return fmt.Errorf("%w: the request of %v: %w", Invalid, d.sig, err)
		}
		r.started = true
		return run(ctx, j, req, r)
	}}
}

func (d *declaration[Req, Res]) requestOf(j *job) (req Req, err error) {
	switch {
	case d.sig.Shape == TwoWay:
		return req, nil
	case j.local != nil && j.handler.gate != nil:
		return d.req.Decode(j.local.request.(encodedRequest))
	case j.local != nil:
		return *j.requestInHand().(*Req), nil
	}
	body := j.remote.Body
	if !j.oneWay() { // a send may yet need it for a dead letter
		j.dropBody()
	}
	return d.req.Decode(body)
}

// respond encodes res at once, while the handler still owns what it refers to.
func (d *declaration[Req, Res]) respond(j *job, res Res, r *result) (err error) {
	switch {
	case j.oneWay():
	case j.remote != nil:
		r.body, err = d.res.Append(j.remote.Session.Sink.Buffer(d.res.Size(res)), res)
	case j.handler.gate != nil:
		r.body, err = d.res.Append(nil, res)
	default:
		r.value = res
	}
	if err != nil {
		return fmt.Errorf("%w: the response of %v: %w", Internal, d.sig, err)
	}
	return nil
}
