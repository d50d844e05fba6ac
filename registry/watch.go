package registry

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/retry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// rebindGrace is how long providers get to return to a registry that has lost them:
// enough to notice a silent registry, and then to reconnect.
const rebindGrace = 10 * time.Second

// tooLargePause follows a list of providers that was too large, since each try is costly.
const tooLargePause = 30 * time.Second

// maxProviders bounds what a source can make a watch hold. The rest are ignored.
const maxProviders = 50_000

// Watch starts an actor that calls notify, on its turn, with all of name's providers
// and then with each change. While the source is out of reach, notify gets the
// reason and the providers stand; the first call after that has no error. Those who
// are then missing get 10 s to bind again before they count as removed.
func Watch(parent actor.Parent, source Source, name string, notify func(context.Context, Change, error)) (actor.Handle, error) {
	if source == nil || notify == nil {
		return actor.Handle{}, naming.Invalid("the source or the function to notify is nil")
	}
	if err := naming.CheckName(name); err != nil {
		return actor.Handle{}, err
	}
	w := &watcher{source: source, name: name, notify: notify, known: make(knownProviders)}
	ref, err := actor.Spawn(parent, actor.Spec{Name: "watch " + name + "#"}, w.start)
	return ref.Handle, err
}

// watcher is a watch's actor. What it knows outlives a restart, as what it has told does.
type watcher struct {
	source Source
	name   string
	notify func(context.Context, Change, error)

	c           *actor.Context[Change]
	known       knownProviders
	connected   bool
	failures    int
	cancelGrace func() // cancels the end of the rebindGrace
}

func (w *watcher) start(c *actor.Context[Change]) (actor.Receive[Change], error) {
	w.c, w.connected, w.cancelGrace = c, false, func() {}
	return w.receive, w.follow(context.Background())
}

func (w *watcher) follow(context.Context) error {
	self := w.c.Self()
	actor.Go(w.c.Scope, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, w.source.Follow(ctx, w.name, func(change Change) {
			_ = self.Send(ctx, change) // fails only as the watch ends
		})
	}, w.lost)
	return nil
}

func (w *watcher) lost(ctx context.Context, _ struct{}, err error) error {
	if w.failures == 0 {
		w.c.Log().Warn().Err(err).Msg("cannot follow the name; keeping its last known providers")
	}
	w.cancelGrace()
	pause := retry.Backoff(w.failures)
	if errors.Is(err, dispatch.TooLarge) {
		pause = tooLargePause
	}
	w.c.After(pause, w.follow)
	w.connected = false
	w.failures++
	w.notify(ctx, Change{}, err)
	return nil
}

func (w *watcher) receive(ctx context.Context, change Change) error {
	first := !w.connected
	if first {
		w.connected, w.failures = true, 0
		w.known.unconfirm()
		w.cancelGrace = w.c.After(rebindGrace, func(ctx context.Context) error {
			return w.receive(ctx, Change{Removed: w.known.missing()})
		})
	}
	change = w.known.apply(change)
	if first || len(change.Added)+len(change.Removed) > 0 {
		w.notify(ctx, change, nil)
	}
	return nil
}

// knownProviders says of each provider whether the source has named it since it was last
// out of touch.
type knownProviders map[string]bool

func (k knownProviders) unconfirm() {
	for address := range k {
		k[address] = false
	}
}

func (k knownProviders) missing() (addresses []string) {
	for address, present := range k {
		if !present {
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return addresses
}

// apply returns the part of change that has an effect.
func (k knownProviders) apply(change Change) (effective Change) {
	for _, address := range change.Added {
		if _, known := k[address]; !known {
			if len(k) >= maxProviders {
				continue
			}
			effective.Added = append(effective.Added, address)
		}
		k[address] = true
	}
	for _, address := range change.Removed {
		if _, known := k[address]; known {
			effective.Removed = append(effective.Removed, address)
			delete(k, address)
		}
	}
	return effective
}
