package inspect

import (
	"context"
	"fmt"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// The methods that every server offers. A service of your own for one of their
// protocols takes its place.
var (
	// Check takes the name of a protocol or a service, or "" for all of a server's.
	// It fails as Unavailable unless one of them is running, and as UnknownService
	// for a name that is not on offer. It answers any peer, in the priority lane.
	Check = dispatch.NewMethod[string, struct{}](protocol("Health"), "check", dispatch.Idempotent, dispatch.Priority)
	// Describe lists a server's methods and the shapes of their messages.
	Describe = dispatch.NewMethod[struct{}, []Signature](protocol("Reflection"), "describe", dispatch.Idempotent)
	// Schema takes the name of a type that a value names, as a protobuf Any does, and
	// returns its schema, as in Message.Schema. It asks each codec on offer that has a
	// method SchemaByName(string) []byte, and fails as Invalid if none knows the name.
	Schema = dispatch.NewMethod[string, []byte](protocol("Reflection"), "schema", dispatch.Idempotent)
	// Look is Take, for the system that a server is in.
	Look = dispatch.NewMethod[Query, Snapshot](protocol("Snapshot"), "look", dispatch.Idempotent)
)

func protocol(name string) dispatch.Protocol {
	return dispatch.Protocol{Name: "stagecoach." + name, Version: 1}
}

func builtins() []*dispatch.Signature {
	return []*dispatch.Signature{Check.Signature(), Describe.Signature(), Schema.Signature(), Look.Signature()}
}

// Serve starts the service that answers those methods for the services on offer:
// Check to any peer, and the others only to peers that allow accepts. Every server starts
// its own, so a program has no need to.
func Serve(parent actor.Parent, offered *bridge.Table, allow func(dispatch.Peer) bool) (*dispatch.Service, error) {
	guard := func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
		if info.Method != Check.Signature() && !allow(info.Peer) {
			return fmt.Errorf("%v is closed to this peer; connect over loopback, authenticate, or set ServerConfig.Inspect", info.Method)
		}
		return next(ctx)
	}
	spec := dispatch.Spec{Name: "inspect", Handlers: 4, Queue: 1024, Interceptors: []dispatch.Interceptor{guard}}
	service, err := dispatch.Pool(parent, spec,
		Check.Handle(func(_ context.Context, name string) (struct{}, error) {
			return struct{}{}, check(offered.Latest(), name)
		}),
		Describe.Handle(func(context.Context, struct{}) ([]Signature, error) { return describe(offered.Latest()), nil }),
		Schema.Handle(func(_ context.Context, name string) ([]byte, error) { return schemaByName(offered.Latest(), name) }),
		Look.Handle(func(ctx context.Context, q Query) (Snapshot, error) { return Take(ctx, parent, q) }),
	)
	if err == nil {
		actor.Attach(service.Handle, nil) // a snapshot lists only the user's services
	}
	return service, err
}

func check(offered *bridge.Table, name string) error {
	found := false
	for _, e := range offered.Endpoints() {
		// Each protocol of a service has one built-in stream, which needs no key.
		if e.Builtin() && (name == "" || name == e.Signature().Protocol.Name || name == e.Service().Spec().Name) {
			if e.Check(codec.Open, "") == nil {
				return nil
			}
			found = true
		}
	}
	switch {
	case name == "":
		return fmt.Errorf("%w: no service is running here", dispatch.Unavailable)
	case found:
		return fmt.Errorf("%w: %s has stopped, or is stopping", dispatch.Unavailable, name)
	}
	return fmt.Errorf("%w: no protocol or service %.100q here", dispatch.UnknownService, name)
}
