package registry

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// DefaultPort is the embedded registry's port in a URL that gives none.
const DefaultPort = "1099"

// ErrUnbound ends a binding that somebody else has removed or replaced.
const ErrUnbound = dispatch.Kind("registry.Unbound")

// Change is a difference in the addresses of a name's providers.
type Change struct{ Added, Removed []string }

// Source knows who provides a name. It is safe for any goroutine.
type Source interface {
	// Follow reports all of name's providers as Added, even if there are none, and
	// then each change. It returns an error when ctx ends or it loses touch.
	// [Watch] carries on from there.
	Follow(ctx context.Context, name string, report func(Change)) error
}

// Registry is a Source that providers can join.
type Registry interface {
	Source
	// List returns the sorted addresses of each name that has providers.
	List(ctx context.Context) (map[string][]string, error)
	// Unbind removes all of name's providers, if it has any.
	Unbind(ctx context.Context, name string) error
	// Hold takes a lease, calls granted, and gives the lease up when ctx ends. It
	// returns an error then, or when it loses the lease. [Bind] carries on from there.
	Hold(ctx context.Context, lease Lease, granted func()) error
}

// Lease is one provider's place under a name.
type Lease struct {
	// ID is random, and stays the same when a lost lease is taken again.
	ID            string
	Name, Address string
	// Replace removes the name's other providers.
	Replace bool
}

// Driver opens the registries of one URL scheme. zookeeper.Config is one.
type Driver interface {
	Scheme() string
	Open(parent actor.Parent, url string) (Registry, error)
}

// Open returns the registry at url, which is "stagecoach://host:port" or has the
// scheme of one of the drivers. cfg is for the former. The registry need not be up
// yet, and the connection to it lasts as long as parent.
func Open(parent actor.Parent, url string, cfg conn.ClientConfig, drivers ...Driver) (Registry, error) {
	u, err := naming.Parse(url, DefaultPort)
	if err != nil {
		return nil, err
	}
	for _, d := range drivers {
		if d.Scheme() == u.Scheme {
			return d.Open(parent, url)
		}
	}
	switch {
	case u.Scheme != naming.Scheme:
		return nil, naming.Invalid("no driver for %s://; use %s://, or for zk:// pass a zookeeper.Config", u.Scheme, naming.Scheme)
	case len(u.Hosts) > 1 || len(u.Path) > 0:
		return nil, naming.Invalid("%.100q is not a registry; write %s://host:port, with one host and no name", url, naming.Scheme)
	}
	client, err := conn.Dial(parent, u.Hosts[0], cfg)
	if err != nil {
		return nil, err
	}
	return At(client), nil
}
