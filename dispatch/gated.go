package dispatch

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/gate"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// This file holds what a keyed service does differently when registry/cluster gates
// its answers. Package bridge describes it.

// gating is the part of a gated service that others lack.
type gating struct {
	target    Target   // takes the calls that are made to the service in this process
	companion *Service // is offered with it
	original  func(Info) Info

	drainSends func(context.Context) // waits for the sends that the target has queued
	closing    chan struct{}         // closed when Shutdown begins; servers then refuse sends
	sends      int                   // from servers, and not completed; only the dispatcher touches it
}

// refuses reports whether a server must refuse a request although the service still takes calls.
func (g *gating) refuses(kind codec.Kind) bool {
	return g != nil && kind == codec.Send && chans.IsClosed(g.closing)
}

// countSend follows a job that a server has submitted, or that has completed.
func (g *gating) countSend(j *job, change int) {
	if g != nil && j.oneWay() {
		g.sends += change
	}
}

// described returns info, or that of the original if another node has forwarded the request.
func (s *Service) described(info Info) Info {
	if s.gating == nil {
		return info
	}
	return s.gating.original(info)
}

type openKey = func(*Instance) (Routes, gate.Key, error)

func (internals) GatedKeyed(parent actor.Parent, spec Spec, open openKey, target Target, companion *Service, original func(Info) Info, drainSends func(context.Context), methods []Declaration) (*Service, Target, error) {
	for _, m := range methods {
		if err := m.Signature().unusable; err != nil {
			return nil, nil, err
		}
	}
	s, routes := newKeyed(&spec, methods, func(in *Instance) (routes Routes, err error) {
		routes, in.handler.gate, err = open(in)
		return routes, err
	})
	s.gating = &gating{target: target, companion: companion, original: original, drainSends: drainSends, closing: make(chan struct{})}
	s, err := s.startWith(parent, spec, routes)
	return s, ownKeys{s}, err
}

func (internals) GateTarget(s *Service) Target {
	if s == nil || s.gating == nil {
		return nil
	}
	return s.gating.target
}

// ownKeys is the target for a gated service's actors in this process. Bodies are encoded,
// so that neither a request nor a response shares memory with the state.
type ownKeys struct{ service *Service }

type encodedRequest []byte

func (t ownKeys) Do(ctx context.Context, call *Call) error {
	body, err := call.encode(func(int) []byte { return nil })
	if err != nil {
		return err
	}
	to := address{call.Method, call.Service, call.Key, call.Headers, call.Lane}
	if call.stream != nil {
		return t.service.open(ctx, call, &to, encodedRequest(body)).orNil()
	}
	c := new(localCall)
	if err := t.service.call(ctx, c, &to, encodedRequest(body)); err != nil {
		return err
	}
	response, _ := c.value.([]byte)
	return call.decode(response).orNil()
}

// gatedJob is a job as a gate.Call.
type gatedJob job

// serveGated leaves in r only a refusal, or the error of a send.
func (h *handler) serveGated(j *job, r *result) {
	r.settle(h.gate.Serve((*jobContext)(j), (*gatedJob)(j)))
}

func (g *gatedJob) Deferred() bool {
	j := (*job)(g)
	return j.route().mode == deferred && !j.oneWay()
}

func (g *gatedJob) Divert(answer func(gate.Answer), hold func(emit func())) {
	g.divert = answer
	if end := (*job)(g).stream(); end != nil {
		end.Hold = hold
	}
}

func (g *gatedJob) Run(ctx context.Context) gate.Answer {
	j, b := (*job)(g), g.handler.batch
	r := &b.results[b.started-1]
	if !j.oneWay() {
		defer func() { r.body, r.err = nil, nil }()
	}
	r.err = j.reserve(r)
	if r.err == nil {
		j.invoke(ctx, r)
	}
	return r.answer()
}

func (g *gatedJob) Detach() ([]byte, *transport.StreamEnd) {
	g.detached, g.remote.Forwarded = true, true
	return g.remote.Body, (*job)(g).stream()
}

func (g *gatedJob) Reserve(ctx context.Context) (int, error) {
	reply, _ := (*job)(g).awaitReplySize(ctx)
	if reply <= smallReply {
		return 0, nil
	}
	return g.remote.Session.Sink.Reserve(ctx, g.remote, 0, memoryOf(reply))
}

func (g *gatedJob) Finish(a gate.Answer) {
	j := (*job)(g)
	if j.oneWay() && !j.detached {
		return
	}
	both := new(struct { // in one allocation
		answer laterAnswer
		result result
	})
	r := &both.result
	r.body, r.reserved = a.Body, int32(a.Reserved)
	r.err, _ = a.Err.(*Error) //nolint:errorlint // It is nil or a bare one.
	if j.local != nil {
		r.value = a.Body
	}
	both.answer = laterAnswer{j, r}
	j.handler.tell(&both.answer)
}

func (r *result) answer() gate.Answer { return gate.Answer{Body: r.body, Err: r.err.orNil()} }
