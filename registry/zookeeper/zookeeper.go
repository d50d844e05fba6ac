package zookeeper

import (
	"cmp"
	"context"
	"net"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// Config describes the use of an ensemble, and is a registry.Driver. The zero
// value works.
type Config struct {
	// SessionTimeout is how long a provider stays bound after it has died or been
	// cut off. The default is 5 s. Servers keep it between 2 and 20 of their ticks.
	SessionTimeout time.Duration
	// User and Password authenticate by the digest scheme, which sends them as they
	// are: use a Dialer with TLS on a network that is not trusted.
	User, Password string
	// ACL is for the nodes that are created. By default anybody may read them; with
	// a User only that user may change them, and without one anybody may.
	ACL []zk.ACL
	// Dialer opens sockets. It gets a server's name as the URL has it, so names are
	// resolved anew each time. The default is a net.Dialer's DialContext.
	Dialer func(ctx context.Context, network, address string) (net.Conn, error)
}

// Scheme returns "zk".
func (Config) Scheme() string { return "zk" }

// Open returns the registry at "zk://host:port,host:port/root". The port is 2181
// by default, and the root /registry. The ensemble need not be up yet, and the
// session lasts as long as parent.
func (c Config) Open(parent actor.Parent, url string) (registry.Registry, error) {
	client, err := c.open(parent, url)
	if err != nil {
		return nil, err
	}
	return client, nil
}

func (c Config) open(parent actor.Parent, url string) (*client, error) {
	u, err := naming.Parse(url, "2181")
	switch {
	case err != nil:
		return nil, err
	case u.Scheme != c.Scheme():
		return nil, naming.Invalid("%.100q is not a ZooKeeper URL; write zk://host:port/registry", url)
	case c.SessionTimeout != 0 && (c.SessionTimeout < 100*time.Millisecond || c.SessionTimeout > time.Hour):
		return nil, naming.Invalid("SessionTimeout is %v; use 100ms to 1h, or 0 for the default", c.SessionTimeout)
	case c.User == "" && c.Password != "" || strings.Contains(c.User, ":"):
		return nil, naming.Invalid("a Password needs a User, which has no ':'")
	}
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 5*time.Second)
	if c.Dialer == nil {
		c.Dialer = new(net.Dialer).DialContext
	}
	if len(c.ACL) == 0 && c.User == "" {
		c.ACL = zk.WorldACL(zk.PermAll)
	} else if len(c.ACL) == 0 {
		c.ACL = append(zk.AuthACL(zk.PermAll), zk.WorldACL(zk.PermRead)...)
	}
	return startClient(parent, ensemble{c, u.Hosts, "/" + cmp.Or(strings.Join(u.Path, "/"), "registry")})
}

// ensemble is where the names are, and how to get there.
type ensemble struct {
	Config
	hosts []string
	root  string
}

func (e ensemble) String() string { return "ZooKeeper at " + strings.Join(e.hosts, ",") }

func (e ensemble) dir(name string) string { return e.root + "/" + name }
