package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/codec"
)

const maxKey = 1024

// Endpoint is one method of one service.
type Endpoint struct {
	service *Service
	sig     *Signature
	manner  manner
	index   int // in the service's endpoints, and in each handler's routes
}

// Service returns the service that runs the method.
func (e *Endpoint) Service() *Service { return e.service }

// Signature returns the service's own declaration of the method.
func (e *Endpoint) Signature() *Signature { return e.sig }

// Builtin reports whether the method is the runtime's and not the user's.
func (e *Endpoint) Builtin() bool { return e.manner == watches }

// Check returns why the endpoint will not take a request, or nil.
func (e *Endpoint) Check(kind codec.Kind, key string) *Error {
	switch s := e.service; {
	case (kind == codec.Open) == (e.sig.Shape == Unary):
		return Errorf(Invalid, NotRun, "%v is a %s here, and the caller declares it otherwise", e.sig, e.sig.Shape)
	case s.style == perKey && e.manner != watches && (key == "" || len(key) > maxKey):
		return Errorf(Invalid, NotRun, "%v needs a key of 1 to %d bytes and got %d; use dispatch.Key", e.sig, maxKey, len(key))
	case s.closed():
		return s.unavailable(NotRun)
	}
	return nil
}

// Table finds endpoints by name. It never changes, so any goroutine may use it.
type Table struct {
	endpoints []*Endpoint
	byRoute   map[codec.Route]*Endpoint // without the codec
}

// NewTable returns the table by which a server offers services. A request with
// no service name goes to the service of its protocol that has none, or else to
// the only one.
func NewTable(services ...*Service) (*Table, error) {
	var all []*Endpoint
	for _, s := range services {
		if s == nil {
			return nil, errors.New("dispatch: a service is nil")
		}
		for _, e := range s.table.endpoints {
			if e.sig.unusable != nil {
				return nil, e.sig.unusable
			}
			all = append(all, e)
		}
	}
	return newTable(all)
}

func newTable(endpoints []*Endpoint) (*Table, error) {
	t := &Table{endpoints, make(map[codec.Route]*Endpoint)}
	type version struct {
		protocol string
		version  int
	}
	owner := make(map[version]*Service) // nil where there are several
	for _, e := range endpoints {
		r := address(e.sig.Route(e.service.spec.Name))
		if t.byRoute[r] != nil {
			return nil, fmt.Errorf("dispatch: %v, version %d, is handled twice; instances of one protocol each need their own Spec.Name", e.sig, r.Version)
		}
		t.byRoute[r] = e
		v := version{r.Protocol, r.Version}
		if s, seen := owner[v]; !seen {
			owner[v] = e.service
		} else if s != e.service {
			owner[v] = nil
		}
	}
	for _, e := range endpoints {
		if r := address(e.sig.route); owner[version{r.Protocol, r.Version}] != nil {
			t.byRoute[r] = e
		}
	}
	return t, nil
}

func address(r codec.Route) codec.Route {
	r.Codec = ""
	return r
}

// Endpoints returns all that the table holds. Do not change the slice.
func (t *Table) Endpoints() []*Endpoint { return t.endpoints }

// Find returns the endpoint at r, or an error that names what there is.
func (t *Table) Find(r codec.Route) (*Endpoint, *Error) {
	e := t.byRoute[address(r)]
	switch {
	case e == nil:
		return nil, t.explain(r)
	case r.Codec != "" && r.Codec != e.sig.route.Codec:
		return nil, Errorf(Invalid, NotRun, "%v has %s bodies here and %.40q bodies at the caller; declare it with the same types and codec on both sides",
			e.sig, e.sig.route.Codec, r.Codec)
	}
	return e, nil
}

func (t *Table) explain(r codec.Route) *Error {
	var services, versions, methods []string
	for _, e := range t.endpoints {
		p, name := e.sig.Protocol, e.service.spec.Name
		if name == "" || name == p.Name {
			services = append(services, p.Name)
		} else {
			services = append(services, fmt.Sprintf("%s named %q", p.Name, name))
		}
		if p.Name != r.Protocol || name != r.Service && (r.Service != "" || t.byRoute[address(e.sig.route)] != e) {
			continue
		}
		versions = append(versions, fmt.Sprint(p.Version))
		if p.Version == r.Version && !e.Builtin() {
			methods = append(methods, e.sig.Name)
		}
	}
	switch {
	case len(methods) > 0:
		return Errorf(UnknownMethod, NotRun, "%s has no method %.100q; it offers %s", r.Protocol, r.Method, list(methods))
	case len(versions) > 0:
		return Errorf(UnknownVersion, NotRun, "%s has no version %d here; it offers version %s", r.Protocol, r.Version, list(versions))
	case r.Service != "":
		return Errorf(UnknownService, NotRun, "no service %.100q named %.100q here; on offer: %s", r.Protocol, r.Service, list(services))
	}
	return Errorf(UnknownService, NotRun, "no service %.100q here; on offer: %s", r.Protocol, list(services))
}

func list(names []string) string {
	const most = 50
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return cmp.Or(strings.Join(names, ", "), "nothing")
}

// Info describes a request for the endpoint, with the lane that it asks for.
func (e *Endpoint) Info(f *codec.Frame, peer Peer) Info {
	return Info{
		Method: e.sig, Service: e.service.spec.Name, Key: f.Key, Headers: f.Headers, Peer: peer,
		Lane: Lane(f.Lane).known(), OneWay: f.Kind == codec.Send, ID: f.ID, Attempt: int(f.Attempt),
	}
}
