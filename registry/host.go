package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

const (
	// maxStreams bounds a registry's leases, and its watchers.
	maxStreams = 50_000
	// leaseGrace is how long a lease outlasts a stream that broke. When the registry's
	// own server closes, its watchers are gone by then, and keep their providers.
	leaseGrace = time.Second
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
	leases    map[string]*heldLease // by id
	addresses map[string]int        // how many leases have each
	watchers  map[*dispatch.Sender[Change]]bool
}

type heldLease struct {
	Lease
	stream *dispatch.Sender[struct{}]
	cancel func() // ends the wait for the end of the stream, or of leaseGrace
}

func (e *entry) providers() []string { return slices.Sorted(maps.Keys(e.addresses)) }

func (h *host) entry(name string) *entry {
	if h.names[name] == nil {
		h.names[name] = &entry{make(map[string]*heldLease), make(map[string]int), make(map[*dispatch.Sender[Change]]bool)}
	}
	return h.names[name]
}

func (h *host) dropIfUnused(name string) {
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
	switch {
	case naming.IsLoopback(lease.Address) && !dispatch.InfoOf(ctx).Peer.Local:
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
	e, held := h.entry(lease.Name), &heldLease{Lease: lease, stream: stream}
	h.leases++
	e.addresses[held.Address]++
	if e.addresses[held.Address] == 1 {
		e.broadcast(Change{Added: []string{held.Address}})
	}
	if earlier := e.leases[held.ID]; earlier != nil {
		h.evict(e, earlier, dispatch.Unavailable)
	}
	if lease.Replace {
		h.evictAll(e)
	}
	e.leases[held.ID] = held
	held.cancel = h.Watch(ctx, func(context.Context, actor.Ended) error {
		held.cancel = h.After(leaseGrace, func(context.Context) error {
			h.evict(e, held, dispatch.Unavailable)
			h.dropIfUnused(held.Name)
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
		h.dropIfUnused(lease.Name)
	}
	return none, nil
}

func (h *host) unbind(ctx context.Context, name string) (none struct{}, err error) {
	if err := h.mayChange(ctx, name); err != nil {
		return none, err
	}
	h.evictAll(h.entry(name))
	h.dropIfUnused(name)
	return none, nil
}

func (h *host) evictAll(e *entry) {
	for _, held := range e.leases {
		h.evict(e, held, ErrUnbound)
	}
}

func (h *host) evict(e *entry, held *heldLease, cause error) {
	held.cancel()
	held.stream.Close(cause)
	delete(e.leases, held.ID)
	h.leases--
	e.addresses[held.Address]--
	if e.addresses[held.Address] == 0 {
		delete(e.addresses, held.Address)
		e.broadcast(Change{Removed: []string{held.Address}})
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
		h.dropIfUnused(name)
		return nil
	})
	e.push(stream, Change{Added: e.providers()})
	return nil
}

func (e *entry) broadcast(change Change) {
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
