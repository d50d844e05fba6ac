package registry

import (
	"context"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/retry"
	"github.com/stagecoach/stagecoach/registry/internal/naming"
)

// comeback is how long providers get to return to a registry that has lost them:
// enough to notice a silent registry, and then to reconnect.
const comeback = 10 * time.Second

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
	w := &watcher{source: source, name: name, notify: notify, roll: make(roll)}
	ref, err := actor.Spawn(parent, actor.Spec{Name: "watch " + name + "#"}, w.start)
	return ref.Handle, err
}

// watcher is a watch's actor. Its roll outlives a restart, as what it has told does.
type watcher struct {
	source Source
	name   string
	notify func(context.Context, Change, error)

	c           *actor.Context[Change]
	roll        roll
	inTouch     bool
	failures    int
	keepWaiting func() // cancels the end of the comeback
}

func (w *watcher) start(c *actor.Context[Change]) (actor.Receive[Change], error) {
	w.c, w.inTouch, w.keepWaiting = c, false, func() {}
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
	w.keepWaiting()
	w.c.After(retry.Backoff(w.failures), w.follow)
	w.inTouch = false
	w.failures++
	w.notify(ctx, Change{}, err)
	return nil
}

func (w *watcher) receive(ctx context.Context, change Change) error {
	first := !w.inTouch
	if first {
		w.inTouch, w.failures = true, 0
		w.roll.doubt()
		w.keepWaiting = w.c.After(comeback, func(ctx context.Context) error {
			return w.receive(ctx, Change{Removed: w.roll.missing()})
		})
	}
	if change = w.roll.apply(change); first || len(change.Added)+len(change.Removed) > 0 {
		w.notify(ctx, change, nil)
	}
	return nil
}

// roll says of each provider whether the source has named it since it was last
// out of touch.
type roll map[string]bool

func (r roll) doubt() {
	for address := range r {
		r[address] = false
	}
}

func (r roll) missing() (addresses []string) {
	for address, present := range r {
		if !present {
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return addresses
}

// apply returns the part of change that is news.
func (r roll) apply(change Change) (news Change) {
	for _, address := range change.Added {
		if _, known := r[address]; !known {
			if len(r) >= maxProviders {
				continue
			}
			news.Added = append(news.Added, address)
		}
		r[address] = true
	}
	for _, address := range change.Removed {
		if _, known := r[address]; known {
			news.Removed = append(news.Removed, address)
			delete(r, address)
		}
	}
	return news
}
