package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

const (
	// maxStreams bounds a registry's leases, and its watchers.
	maxStreams = 50_000
	// linger is how long a lease outlasts a stream that broke. When the registry's
	// own server closes, its watchers are gone by then, and keep their providers.
	linger = time.Second
)

// HostConfig describes an embedded registry. The zero value works.
type HostConfig struct {
	// Authorize says whether peer may change the bindings of name. By default, any
	// peer that is local or authenticated may.
	Authorize func(peer dispatch.Peer, name string) error
}

// Host starts the embedded registry. Offer it with conn.Listen, alone or beside
// other services. It stores nothing: after a restart, providers bind again.
func Host(parent actor.Parent, cfg HostConfig) (*dispatch.Service, error) {
	if cfg.Authorize == nil {
		cfg.Authorize = trusted
	}
	return dispatch.Spawn(parent, dispatch.Spec{}, func(in *dispatch.Instance) (dispatch.Routes, error) {
		h := &host{Instance: in, cfg: cfg, names: make(map[string]*entry)}
		return dispatch.Routes{
			holdStream.HandleLater(h.hold), releaseMethod.Handle(h.release), unbindMethod.Handle(h.unbind),
			listMethod.Handle(h.list), followStream.HandleLater(h.follow),
		}, nil
	})
}

func trusted(peer dispatch.Peer, _ string) error {
	if !peer.Trusted() {
		return errors.New("only a local or an authenticated peer may; set ServerConfig.Authenticate, or HostConfig.Authorize")
	}
	return nil
}

// host is the embedded registry's state, which its service actor owns.
type host struct {
	*dispatch.Instance
	cfg              HostConfig
	names            map[string]*entry
	leases, watchers int
}

// entry is a name that has providers or watchers.
type entry struct {
	leases    map[string]*tenant // by id
	addresses map[string]int     // how many leases have each
	watchers  map[*dispatch.Sender[Change]]bool
}

type tenant struct {
	Lease
	stream *dispatch.Sender[struct{}]
	cancel func() // ends the wait for the stream's end, or for the linger's
}

func (e *entry) providers() []string { return slices.Sorted(maps.Keys(e.addresses)) }

func (h *host) entry(name string) *entry {
	if h.names[name] == nil {
		h.names[name] = &entry{make(map[string]*tenant), make(map[string]int), make(map[*dispatch.Sender[Change]]bool)}
	}
	return h.names[name]
}

func (h *host) tidy(name string) {
	if e := h.names[name]; e != nil && len(e.leases)+len(e.watchers) == 0 {
		delete(h.names, name)
	}
}

func (h *host) mayChange(ctx context.Context, name string) error {
	if err := naming.CheckName(name); err != nil {
		return err
	}
	if err := h.cfg.Authorize(dispatch.InfoOf(ctx).Peer, name); err != nil {
		return fmt.Errorf("%w: changing the bindings of %s: %w", dispatch.Denied, name, err)
	}
	return nil
}

func (h *host) admit(ctx context.Context, lease Lease) error {
	if err := errors.Join(naming.CheckBinding(lease.Name, lease.Address), naming.CheckName(lease.ID)); err != nil {
		return err
	}
	if err := h.mayChange(ctx, lease.Name); err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(lease.Address)
	switch loopback := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback(); {
	case loopback && !dispatch.InfoOf(ctx).Peer.Local:
		return naming.Invalid("%s means nothing beyond the provider's machine; bind an address that consumers can reach", lease.Address)
	case h.leases >= maxStreams:
		return fmt.Errorf("%w: the registry has %d bindings, which is its limit", dispatch.Overloaded, maxStreams)
	}
	return nil
}

func (h *host) hold(ctx context.Context, lease Lease, stream *dispatch.Sender[struct{}]) error {
	if err := h.admit(ctx, lease); err != nil {
		return err
	}
	e, t := h.entry(lease.Name), &tenant{Lease: lease, stream: stream}
	h.leases++
	if e.addresses[t.Address]++; e.addresses[t.Address] == 1 {
		e.tell(Change{Added: []string{t.Address}})
	}
	if earlier := e.leases[t.ID]; earlier != nil {
		h.evict(e, earlier, dispatch.Unavailable)
	}
	if lease.Replace {
		h.evictAll(e)
	}
	e.leases[t.ID] = t
	t.cancel = h.Watch(ctx, func(context.Context, actor.Ended) error {
		t.cancel = h.After(linger, func(context.Context) error {
			h.evict(e, t, dispatch.Unavailable)
			h.tidy(t.Name)
			return nil
		})
		stream.Close(dispatch.Unavailable)
		return nil
	})
	return nil
}

func (h *host) release(ctx context.Context, lease Lease) (none struct{}, err error) {
	if err := h.mayChange(ctx, lease.Name); err != nil {
		return none, err
	}
	if e := h.names[lease.Name]; e != nil && e.leases[lease.ID] != nil {
		h.evict(e, e.leases[lease.ID], nil)
		h.tidy(lease.Name)
	}
	return none, nil
}

func (h *host) unbind(ctx context.Context, name string) (none struct{}, err error) {
	if err := h.mayChange(ctx, name); err != nil {
		return none, err
	}
	h.evictAll(h.entry(name))
	h.tidy(name)
	return none, nil
}

func (h *host) evictAll(e *entry) {
	for _, t := range e.leases {
		h.evict(e, t, ErrUnbound)
	}
}

func (h *host) evict(e *entry, t *tenant, cause error) {
	t.cancel()
	t.stream.Close(cause)
	delete(e.leases, t.ID)
	h.leases--
	if e.addresses[t.Address]--; e.addresses[t.Address] == 0 {
		delete(e.addresses, t.Address)
		e.tell(Change{Removed: []string{t.Address}})
	}
}

func (h *host) list(context.Context, struct{}) (map[string][]string, error) {
	all := make(map[string][]string)
	for name, e := range h.names {
		if len(e.addresses) > 0 {
			all[name] = e.providers()
		}
	}
	return all, nil
}

func (h *host) follow(ctx context.Context, name string, stream *dispatch.Sender[Change]) error {
	if err := naming.CheckName(name); err != nil {
		return err
	}
	if h.watchers >= maxStreams {
		return fmt.Errorf("%w: the registry has %d watchers, which is its limit", dispatch.Overloaded, maxStreams)
	}
	e := h.entry(name)
	e.watchers[stream] = true
	h.watchers++
	h.Watch(ctx, func(context.Context, actor.Ended) error {
		stream.Close(dispatch.Unavailable)
		delete(e.watchers, stream)
		h.watchers--
		h.tidy(name)
		return nil
	})
	e.push(stream, Change{Added: e.providers()})
	return nil
}

func (e *entry) tell(change Change) {
	for stream := range e.watchers {
		e.push(stream, change)
	}
}

// push never waits. A watcher that has no room is dropped, and starts afresh.
func (e *entry) push(stream *dispatch.Sender[Change], change Change) {
	if err := stream.TrySend(change); err != nil {
		stream.Close(fmt.Errorf("%w: the watcher has fallen behind", dispatch.Overloaded))
		delete(e.watchers, stream)
	}
}
