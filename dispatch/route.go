package dispatch

import (
	"context"
	"errors"
	"fmt"
)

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

// declare fixes the service's methods, and adds a watch for each protocol.
func (s *Service) declare(routes Routes) (err error) {
	if len(routes) == 0 {
		return errors.New("dispatch: a service needs at least one method")
	}
	var endpoints []*Endpoint
	add := func(sig *Signature, how manner) {
		endpoints = append(endpoints, &Endpoint{s, sig, how, len(endpoints)})
	}
	watched := make(map[Protocol]bool)
	for _, r := range routes {
		if err := s.vet(r); err != nil {
			return err
		}
		add(r.sig, r.manner)
		if p := (Protocol{Name: r.sig.Protocol.Name, Version: r.sig.Protocol.Version}); !watched[p] {
			watched[p] = true
			add(watchOf(p).sig, watches)
		}
	}
	s.table, err = newTable(endpoints)
	return err
}

func (s *Service) vet(r Route) error {
	switch {
	case r.sig == nil:
		return errors.New("dispatch: a Route is zero; make it with a method's Handle")
	case r.sig.Protocol.Name == "" || r.sig.Name == "":
		return fmt.Errorf("dispatch: the method %q needs both a protocol name and a name", r.sig)
	case r.missing:
		return fmt.Errorf("dispatch: the handler of %v is nil", r.sig)
	case r.manner == flows && s.style != pooled:
		return fmt.Errorf("dispatch: the stream %v would hold up its service actor for as long as it lasts; use HandleLater, or a Pool", r.sig)
	}
	return nil
}

// match returns a handler's routes in the order of the service's endpoints.
func (s *Service) match(routes Routes) (Routes, error) {
	if s.table == nil { // a service actor's first life
		if err := s.declare(routes); err != nil {
			return nil, err
		}
	}
	matched := make(Routes, len(s.table.endpoints))
	for _, r := range routes {
		if err := s.vet(r); err != nil {
			return nil, err
		}
		e := s.table.byRoute[address(r.sig.route)]
		if e == nil || !sameTypes(e.sig, r.sig) || matched[e.index].sig != nil {
			return nil, fmt.Errorf("dispatch: init returned a route for %v, which is repeated or is not one of the service's methods", r.sig)
		}
		matched[e.index] = r
	}
	for _, e := range s.table.endpoints {
		if matched[e.index].sig == nil && !e.Builtin() {
			return nil, fmt.Errorf("dispatch: init returned no route for %v", e.sig)
		}
	}
	return matched, nil
}

func sameTypes(a, b *Signature) bool {
	return a == b || a.Shape == b.Shape && a.Request == b.Request && a.Response == b.Response
}
