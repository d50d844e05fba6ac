package dispatch

import (
	"errors"
	"fmt"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// endpoint is one method of one service. Its exported methods implement bridge.Endpoint.
type endpoint struct {
	service *Service
	sig     *Signature
	index   int  // in the service's endpoints, and in each handler's routes
	watch   bool // it has no handler: its streams end with the service
}

func (e *endpoint) Service() *Service     { return e.service }
func (e *endpoint) Signature() *Signature { return e.sig }
func (e *endpoint) Route() codec.Route    { return e.sig.routeAt(e.service.spec.Name) }
func (e *endpoint) Builtin() bool         { return e.watch }
func (e *endpoint) AtMostOnce() bool      { return e.sig.AtMostOnce }
func (e *endpoint) Duplex() bool          { return e.sig.Shape == TwoWay }

func (e *endpoint) Info(f *codec.Frame, peer Peer) Info {
	return e.service.described(Info{
		Method: e.sig, Service: e.service.spec.Name, Key: f.Key, Headers: f.Headers, Peer: peer,
		Lane: Lane(f.Lane).known(), OneWay: f.Kind == codec.Send, ID: f.ID, Attempt: int(f.Attempt),
	})
}

func (e *endpoint) Check(kind codec.Kind, key string) *Error {
	err := e.checkRequest(kind, key)
	if err == nil && (e.service.closed() || e.service.gating.refuses(kind)) {
		return e.service.unavailable(NotRun)
	}
	return err
}

func (e *endpoint) checkRequest(kind codec.Kind, key string) *Error {
	switch {
	case (kind == codec.Open) == (e.sig.Shape == Unary):
		return Errorf(Invalid, NotRun, "%v is a %s here, and the caller declares it otherwise", e.sig, e.sig.Shape)
	case e.service.keyed && !e.watch && (key == "" || len(key) > maxKeyLength):
		return Errorf(Invalid, NotRun, "%v needs a key of 1 to %d bytes and got %d; use dispatch.Key", e.sig, maxKeyLength, len(key))
	}
	return nil
}

// declare fixes the service's methods, and adds a watch for each protocol.
func (s *Service) declare(routes Routes) (err error) {
	if len(routes) == 0 {
		return errors.New("dispatch: a service needs at least one method")
	}
	var endpoints []*endpoint
	var watches []*Signature
	watched := make(map[Protocol]bool)
	for _, r := range routes {
		if err := s.checkRoute(r); err != nil {
			return err
		}
		endpoints = append(endpoints, &endpoint{s, r.sig, len(endpoints), false})
		if p := (Protocol{Name: r.sig.Protocol.Name, Version: r.sig.Protocol.Version}); !watched[p] {
			watched[p] = true
			watches = append(watches, watchOf(p).sig)
		}
	}
	s.methods = len(endpoints)
	for _, sig := range watches {
		endpoints = append(endpoints, &endpoint{s, sig, len(endpoints), true})
	}
	s.table, err = transport.NewTable(endpoints)
	s.endpoints, s.bySignature = endpoints, make(map[*Signature]*endpoint)
	for _, e := range endpoints {
		s.bySignature[e.sig] = e
	}
	return err
}

func (s *Service) checkRoute(r Route) error {
	switch {
	case r.sig == nil:
		return errors.New("dispatch: a Route is zero; make it with a method's Handle")
	case r.sig.Protocol.Name == "" || r.sig.Name == "":
		return fmt.Errorf("dispatch: the method %q needs both a protocol name and a name", r.sig)
	case r.missing:
		return fmt.Errorf("dispatch: the handler of %v is nil", r.sig)
	case r.mode == streaming && s.stateful:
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
	matched := make(Routes, s.methods)
	for _, r := range routes {
		if err := s.checkRoute(r); err != nil {
			return nil, err
		}
		e, unknown := s.find(&address{method: r.sig})
		if unknown != nil || e.watch || matched[e.index].sig != nil {
			return nil, fmt.Errorf("dispatch: init returned a route for %v, which is repeated or is not one of the service's methods", r.sig)
		}
		matched[e.index] = r
	}
	for i, r := range matched {
		if r.sig == nil {
			return nil, fmt.Errorf("dispatch: init returned no route for %v", s.endpoints[i].sig)
		}
	}
	return matched, nil
}

func sameTypes(a, b *Signature) bool {
	return a == b || a.Shape == b.Shape && a.Request == b.Request && a.Response == b.Response
}
