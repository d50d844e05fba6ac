package registry

import (
	"context"
	"errors"
	"slices"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
	"github.com/stagecoach/stagecoach/registry/internal/timeout"
)

// The embedded registry's protocol. A lease lasts as long as its stream, so the
// connection's pings are the provider's heartbeat.
var (
	protocol      = dispatch.Protocol{Name: "stagecoach.Registry", Version: 1}
	holdStream    = dispatch.NewStream[Lease, struct{}](protocol, "hold", dispatch.Idempotent)
	releaseMethod = dispatch.NewMethod[Lease, struct{}](protocol, "release", dispatch.Idempotent)
	unbindMethod  = dispatch.NewMethod[string, struct{}](protocol, "unbind")
	listMethod    = dispatch.NewMethod[struct{}, map[string][]string](protocol, "list", dispatch.Idempotent)
	followStream  = dispatch.NewStream[string, Change](protocol, "follow", dispatch.Idempotent)
)

// At returns the embedded registry behind target, which is the service from [Host]
// or a client of its server. Use that client for nothing else: a long call would
// keep its watches open as the server drains, and they would see every provider leave.
func At(target dispatch.Target) Registry { return embedded{target} }

type embedded struct{ target dispatch.Target }

func (e embedded) List(ctx context.Context) (map[string][]string, error) {
	return listMethod.Call(ctx, e.target, struct{}{})
}

func (e embedded) Unbind(ctx context.Context, name string) error {
	_, err := unbindMethod.Call(ctx, e.target, name)
	return err
}

func (e embedded) Follow(ctx context.Context, name string, report func(Change)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes, err := followStream.Open(ctx, e.target, name)
	for err == nil {
		var change Change
		change, err = changes.Recv(ctx)
		if err == nil {
			change.Added = slices.DeleteFunc(slices.Clone(change.Added), func(address string) bool {
				return naming.CheckBinding(name, address) != nil // a registry cannot send callers to a Unix socket
			})
			report(change)
		}
	}
	return err
}

func (e embedded) Hold(ctx context.Context, lease Lease, granted func()) error {
	streamCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	held, err := holdStream.Open(streamCtx, e.target, lease)
	if err == nil {
		granted()
		_, err = held.Recv(ctx)
	} else if dispatch.OutcomeOf(err) != dispatch.Unknown { // else the lease may have been granted
		return err
	}
	if ctx.Err() == nil {
		return err
	}
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), timeout.Release)
	defer cancel()
	_, unreleased := releaseMethod.Call(ctx, e.target, lease)
	return errors.Join(err, unreleased)
}
