package dispatch

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// internals is what the packages that carry calls need of this one, and its users do
// not. They reach it through internal/bridge, which describes each function.
type internals struct{}

func init() { transport.Dispatch = internals{} }

func (internals) Flatten(err error, code Code, outcome Outcome) *Error {
	return flatten(err, code, outcome)
}
func (internals) ContextError(ctx context.Context, outcome Outcome) *Error {
	return contextError(ctx, outcome)
}
func (internals) FromFault(f *codec.Fault) *Error { return fromFault(f) }
func (internals) ToFault(e *Error) *codec.Fault   { return e.fault() }

func (internals) Route(method *Signature, service string) codec.Route      { return method.routeAt(service) }
func (internals) Encode(c *Call, buffer func(int) []byte) ([]byte, *Error) { return c.encode(buffer) }
func (internals) Decode(c *Call, body []byte) *Error                       { return c.decode(body) }
func (internals) Stream(c *Call) *transport.StreamEnd                      { return c.stream }
func (internals) StreamError(end *transport.StreamEnd) error               { return streamError(end) }

func (internals) OnSent(c *Call) *func(net.Addr) { return &c.onSent }

func (internals) FromHandlerOf(ctx context.Context, p Protocol) bool {
	t, ok := ctx.Value(turnKey{}).(turn)
	if _, isInit := t.(initTurn); !ok || isInit && t.owner().queue.key == "" { // a service actor has no methods before its first init
		return false
	}
	return slices.ContainsFunc(t.owner().dispatcher.service.endpoints, func(e *endpoint) bool { return e.sig.Protocol.Name == p.Name })
}

func (internals) Letter(c *Call) Letter {
	return Letter{Method: c.Method, Key: c.Key, Request: c.payload.request()}
}

func (internals) Endpoints(s *Service) (endpoints []transport.Endpoint, _ error) {
	all := s.endpoints
	if s.gating != nil {
		all = slices.Concat(all, s.gating.companion.endpoints)
	}
	for _, e := range all {
		if e.sig.unusable != nil {
			return nil, e.sig.unusable
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

func (internals) NewRequests(count int) transport.Requests { return newRequests(count) }

func (internals) Submit(s *Service, requests transport.Requests) { s.post(requests) }

func (internals) TrySubmit(s *Service, requests transport.Requests) bool {
	return s.ref.TrySend(event{is: requests}) == nil
}

func (internals) RequireInitAfter(ctx context.Context, t time.Time) error {
	return requireInitAfter(ctx, t)
}
