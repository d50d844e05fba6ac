package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// Endpoint is one method of one service.
type Endpoint interface {
	transport.Endpoint
	// Service returns the service that runs the method.
	Service() *dispatch.Service
	// Signature returns the service's own declaration of the method.
	Signature() *dispatch.Signature
	// Check returns why the endpoint will not take a request, or nil.
	Check(kind codec.Kind, key string) *dispatch.Error
	// Info describes a request for the endpoint, with the lane that it asks for.
	Info(f *codec.Frame, peer dispatch.Peer) dispatch.Info
}

// Table is what a server offers at one time. It never changes, so any goroutine may use it.
type Table struct {
	routes   *transport.Table[Endpoint]
	versions map[string][]int // by protocol

	replaced <-chan struct{}
	latest   func() *Table
}

// NewTable returns the table of services, or says why they cannot be offered.
func NewTable(services ...*dispatch.Service) (*Table, error) {
	var all []Endpoint
	for _, s := range services {
		if s == nil {
			return nil, errors.New("dispatch: a service is nil")
		}
		endpoints, err := internals.Endpoints(s)
		if err != nil {
			return nil, err
		}
		for _, e := range endpoints {
			all = append(all, e.(Endpoint))
		}
	}
	routes, err := transport.NewTable(all)
	if err != nil {
		return nil, err
	}
	versions := make(map[string][]int)
	for _, e := range all {
		p := e.Signature().Protocol
		if at, found := slices.BinarySearch(versions[p.Name], p.Version); !found {
			versions[p.Name] = slices.Insert(versions[p.Name], at, p.Version)
		}
	}
	return &Table{routes: routes, versions: versions}, nil
}

// Follow, called before the table is shared, has Latest ask latest once replaced is
// closed. latest may return nil.
func (t *Table) Follow(replaced <-chan struct{}, latest func() *Table) {
	t.replaced, t.latest = replaced, latest
}

// Latest returns what the server offers now. That costs next to nothing if it is t.
func (t *Table) Latest() *Table {
	if !chans.IsClosed(t.replaced) {
		return t
	}
	return cmp.Or(t.latest(), t)
}

// Versions returns those of a protocol, lowest first. Do not change the slice.
func (t *Table) Versions(protocol string) []int { return t.versions[protocol] }

// Endpoints returns all that the table holds. Do not change the slice.
func (t *Table) Endpoints() []Endpoint { return t.routes.Endpoints() }

// Find returns the endpoint at r, or an error that names what there is.
func (t *Table) Find(r codec.Route) (Endpoint, *dispatch.Error) {
	e, refusal := t.routes.Find(r)
	if refusal != nil {
		return nil, FromFault(refusal)
	}
	return e, nil
}

// ServiceOf returns the service that a request is for.
func ServiceOf(r *transport.Request) *dispatch.Service { return r.Endpoint.(Endpoint).Service() }

// NewSession returns the session of a connection. client identifies the caller
// across its connections, and must not be empty.
func NewSession(sink transport.Sink, peer dispatch.Peer, client string) *transport.Session {
	return transport.NewSession(sink, peer, peer.Identity, client)
}

// NewRequests returns from one to count blank requests, in one allocation. A service takes no others.
func NewRequests(count int) transport.Requests { return internals.NewRequests(count) }

// Submit gives a service requests, each of which will complete. It waits only for
// the dispatcher's mailbox; an actor that takes completions must use TrySubmit,
// or call it off its turn.
func Submit(s *dispatch.Service, requests transport.Requests) { internals.Submit(s, requests) }

// TrySubmit is Submit if that needs no wait. Otherwise it does nothing.
func TrySubmit(s *dispatch.Service, requests transport.Requests) bool {
	return internals.TrySubmit(s, requests)
}

// RequireInitAfter is for an interceptor. It returns nil if the call of ctx runs in
// a pool, or on an actor whose init began after t. Otherwise it returns an error
// that the interceptor must return without calling next. The actor then ends
// normally, and this request and those behind it go to a new one, unnoticed by
// their callers.
func RequireInitAfter(ctx context.Context, t time.Time) error {
	return internals.RequireInitAfter(ctx, t)
}
