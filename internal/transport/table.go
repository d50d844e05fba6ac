package transport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/codec"
)

// Endpoint is one method of one service.
type Endpoint interface {
	// Route is its address, with the name of its service and of its codecs.
	Route() codec.Route
	// Builtin reports whether the method is the runtime's and not the user's.
	Builtin() bool
	// AtMostOnce reports whether the service remembers the method's results.
	AtMostOnce() bool
	// Duplex reports whether it is a stream with items both ways.
	Duplex() bool
}

// Table finds endpoints by name. It never changes, so any goroutine may use it.
type Table[E Endpoint] struct {
	endpoints []E
	byAddress map[codec.Route]E
}

// address is r without its codecs.
func address(r codec.Route) codec.Route {
	r.Codec = ""
	return r
}

// NewTable returns a table of endpoints. A request with no service name goes to the
// service of its protocol that has none, or else to the only one.
func NewTable[E Endpoint](endpoints []E) (*Table[E], error) {
	t := &Table[E]{endpoints, make(map[codec.Route]E, len(endpoints))}
	type version struct {
		protocol string
		number   int
	}
	first, several := make(map[version]string), make(map[version]bool) // of the services that have it
	for _, e := range endpoints {
		r := address(e.Route())
		if _, taken := t.byAddress[r]; taken {
			return nil, fmt.Errorf("dispatch: %s.%s, version %d, is handled twice; instances of one protocol each need their own Spec.Name",
				r.Protocol, r.Method, r.Version)
		}
		t.byAddress[r] = e
		v := version{r.Protocol, r.Version}
		if service, seen := first[v]; !seen {
			first[v] = r.Service
		} else if service != r.Service {
			several[v] = true
		}
	}
	for _, e := range endpoints {
		if r := address(e.Route()); !several[version{r.Protocol, r.Version}] {
			r.Service = ""
			t.byAddress[r] = e
		}
	}
	return t, nil
}

// Endpoints returns all that the table holds. Do not change the slice.
func (t *Table[E]) Endpoints() []E { return t.endpoints }

// Find returns the endpoint at r, or a refusal that names what there is.
func (t *Table[E]) Find(r codec.Route) (none E, _ *codec.Fault) {
	e, found := t.byAddress[address(r)]
	if !found {
		return none, t.explain(r)
	}
	if ours := e.Route().Codec; r.Codec != "" && r.Codec != ours {
		return none, refusal(invalid, "%s.%s has %s bodies here and %.40q bodies at the caller; declare it with the same types and codec on both sides",
			r.Protocol, r.Method, ours, r.Codec)
	}
	return e, nil
}

// reaches reports whether a request for r would go to the service that has own.
func (t *Table[E]) reaches(r, own codec.Route) bool {
	if r.Protocol != own.Protocol {
		return false
	}
	own.Service, own.Codec = r.Service, ""
	_, found := t.byAddress[own]
	return found
}

func (t *Table[E]) explain(r codec.Route) *codec.Fault {
	var services, versions, methods []string
	for _, e := range t.endpoints {
		own := e.Route()
		if own.Service == "" || own.Service == own.Protocol {
			services = append(services, own.Protocol)
		} else {
			services = append(services, fmt.Sprintf("%s named %q", own.Protocol, own.Service))
		}
		if !t.reaches(r, own) {
			continue
		}
		versions = append(versions, fmt.Sprint(own.Version))
		if own.Version == r.Version && !e.Builtin() {
			methods = append(methods, own.Method)
		}
	}
	switch {
	case len(methods) > 0:
		return refusal(unknownMethod, "%s has no method %.100q; it offers %s", r.Protocol, r.Method, list(methods))
	case len(versions) > 0:
		return refusal(unknownVersion, "%s has no version %d here; it offers version %s", r.Protocol, r.Version, list(versions))
	case r.Service != "":
		return refusal(unknownService, "no service %.100q named %.100q here; on offer: %s", r.Protocol, r.Service, list(services))
	}
	return refusal(unknownService, "no service %.100q here; on offer: %s", r.Protocol, list(services))
}

// These are the numbers on the wire of the codes and the outcome that package
// dispatch names alike.
const (
	invalid        = 4
	unknownService = 5
	unknownMethod  = 6
	unknownVersion = 7
	notRun         = 1
)

func refusal(code uint8, format string, args ...any) *codec.Fault {
	return &codec.Fault{Code: code, Outcome: notRun, Message: fmt.Sprintf(format, args...)}
}

func list(names []string) string {
	const most = 50
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return cmp.Or(strings.Join(names, ", "), "nothing")
}
