package registry

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// Fixed is a source that gives every name these addresses, in conn.Dial's form.
func Fixed(addresses ...string) Source { return fixed(slices.Clone(addresses)) }

type fixed []string

func (f fixed) Follow(ctx context.Context, _ string, report func(Change)) error {
	if len(f) == 0 {
		return naming.Invalid("the fixed list has no address")
	}
	report(Change{Added: slices.Clone(f)})
	<-ctx.Done()
	return ctx.Err()
}

// DNS is a source that gives every name the addresses of one host name. With TLS, that
// is the default ServerName.
type DNS struct {
	// Address is "host:port".
	Address string
	// Refresh is the time between look-ups. The default is 5 s.
	Refresh time.Duration
	// LookupHost is by default that of net.DefaultResolver. Its context ends after 15 s.
	LookupHost func(ctx context.Context, host string) ([]string, error)
}

// Follow implements Source.
func (d DNS) Follow(ctx context.Context, _ string, report func(Change)) error {
	host, port, err := naming.SplitAddress(d.Address)
	if err != nil {
		return err
	}
	if d.LookupHost == nil {
		d.LookupHost = net.DefaultResolver.LookupHost
	}
	if d.Refresh <= 0 {
		d.Refresh = 5 * time.Second
	}
	var before map[string]bool
	for {
		ips, err := d.lookUp(ctx, host)
		if err != nil {
			return err
		}
		now := make(map[string]bool)
		for _, ip := range ips {
			now[net.JoinHostPort(ip, port)] = true
		}
		if added, removed := naming.Diff(before, now); before == nil || len(added)+len(removed) > 0 {
			report(Change{added, removed})
		}
		before = now
		if !chans.Sleep(ctx, d.Refresh) {
			return ctx.Err()
		}
	}
}

// secure returns cfg for servers that are dialled by address, and known by the host name.
func (d DNS) secure(cfg *tls.Config) *tls.Config {
	if cfg == nil || cfg.ServerName != "" {
		return cfg
	}
	cfg = cfg.Clone()
	cfg.ServerName, _, _ = net.SplitHostPort(d.Address) // Follow reports a bad address
	return cfg
}

// lookupTimeout lets a resolver give up on two name servers, at 5 s each, and ask a third.
const lookupTimeout = 15 * time.Second

func (d DNS) lookUp(ctx context.Context, host string) ([]string, error) {
	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := d.LookupHost(limited, host)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("DNS gave no answer for %s within %v", host, lookupTimeout)
	}
	return ips, err
}
