package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/retry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
	"github.com/stagecoach/stagecoach/registry/internal/timeout"
)

// Binding keeps one provider in a registry, and puts it back whenever the registry
// loses it. Stop and Shutdown take it out. It ends by itself only if somebody
// unbinds or rebinds its name.
type Binding struct {
	actor.Handle
	address string
}

// Address returns the address that consumers are given.
func (b *Binding) Address() string { return b.address }

// Bind adds the server at address to name's providers. It waits for the registry
// until ctx ends, or for dispatch.DefaultTimeout if ctx has no deadline; after
// that, ctx has no effect. A wildcard host stands for this machine's address, or
// of several for that of its default route.
//
// Start the binding after the server, under the same parent. A shutdown then
// leaves the registry before it drains.
func Bind(ctx context.Context, parent actor.Parent, reg Registry, name, address string) (*Binding, error) {
	return bind(ctx, parent, reg, Lease{Name: name, Address: address})
}

// Rebind is Bind, but also removes name's other providers.
func Rebind(ctx context.Context, parent actor.Parent, reg Registry, name, address string) (*Binding, error) {
	return bind(ctx, parent, reg, Lease{Name: name, Address: address, Replace: true})
}

func bind(ctx context.Context, parent actor.Parent, reg Registry, lease Lease) (_ *Binding, err error) {
	if reg == nil {
		return nil, naming.Invalid("the registry is nil; get one from Open")
	}
	lease.Address, err = naming.Advertise(lease.Address)
	if err != nil {
		return nil, err
	}
	if err := naming.CheckBinding(lease.Name, lease.Address); err != nil {
		return nil, err
	}
	ctx, cancel := timeout.Default(ctx)
	defer cancel()
	lease.ID = rand.Text()
	h := &leaseHolder{reg: reg, lease: lease, attempts: make(chan error, 1), bound: make(chan struct{})}
	ref, err := actor.Loop(parent, actor.Spec{Name: "binding " + lease.Name + "#", Mailbox: 1}, h.start)
	if err != nil {
		return nil, err
	}
	if err := h.await(ctx, ref.Handle); err != nil {
		stopErr := ref.Stop(context.WithoutCancel(ctx))
		if cut, ok := chans.Poll(h.attempts); ok && errors.Is(err, errNoAnswer) {
			// The attempt that was cut short may know what it waited for.
			err = fmt.Errorf("%w: %s", err, cut.Error())
		}
		return nil, fmt.Errorf("binding %s: %w", lease.Name, errors.Join(err, stopErr))
	}
	return &Binding{ref.Handle, lease.Address}, nil
}

// leaseHolder is a binding's actor.
type leaseHolder struct {
	reg      Registry
	lease    Lease
	attempts chan error    // to Bind: the latest reason why the lease has not been granted yet
	bound    chan struct{} // closed at the first grant
}

func (h *leaseHolder) await(ctx context.Context, self actor.Handle) error {
	last := errNoAnswer
	for {
		select {
		case <-h.bound:
			return nil
		case last = <-h.attempts:
			if isPermanent(last) {
				return last
			}
		case <-self.Done():
			if chans.IsClosed(h.bound) {
				return nil
			}
			return cmp.Or(self.Err(), actor.ErrStopped)
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		}
	}
}

func (h *leaseHolder) start(c *actor.Context[struct{}]) (func(context.Context) error, error) {
	return func(ctx context.Context) error {
		for failures := 0; ; failures++ {
			lease, granted := h.lease, make(chan struct{})
			lease.Replace = lease.Replace && !chans.IsClosed(h.bound) // to restore a binding displaces nobody
			err := h.reg.Hold(ctx, lease, func() {
				close(granted)
				if !chans.IsClosed(h.bound) {
					close(h.bound)
				}
			})
			chans.Drain(h.attempts)
			h.attempts <- err
			switch {
			case ctx.Err() != nil:
				return nil
			case errors.Is(err, ErrUnbound):
				c.Log().Warn().Msg("the name was unbound or rebound; this provider has left it")
				return nil
			case chans.IsClosed(granted):
				c.Log().Warn().Err(err).Msg("lost the binding; restoring it")
				failures = 0
			case chans.IsClosed(h.bound) && isPermanent(err) && failures%60 == 0:
				c.Log().Warn().Err(err).Msg("cannot restore the binding")
			}
			if !chans.Sleep(ctx, retry.Backoff(failures)) {
				return nil
			}
		}
	}, nil
}
