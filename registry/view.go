package registry

import (
	"slices"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/hashing"
)

// view is what callers know of a proxy at one moment. It never changes.
type view struct {
	stale chan struct{} // closed when there is a newer view

	preferred  []*provider
	lastResort []*provider // for a call that all of the preferred have refused
	flushing   []*provider // out of use, but their clients may still hand sends back
	ejected    int
	why        error // there may be nobody to call

	backlogKeys  map[string]bool // of the sends that are being rerouted, "" included
	ordersSends  bool            // the proxy has had a send that it routes by key
	strayStreams bool            // some stream is not at the provider that its key hashes to
	shuttingDown bool
}

func (v *view) hasProviders() bool { return len(v.preferred)+len(v.lastResort) > 0 }

// pick returns a provider that is not in tried, or nil.
func (v *view) pick(b Balance, tried []*provider, key string, turn uint) *provider {
	if to := b.pick(v.preferred, tried, key, turn); to != nil {
		return to
	}
	return b.pick(v.lastResort, tried, key, turn)
}

// home returns the provider that ByKey gives key to, or nil.
func (v *view) home(key string) *provider { return rendezvous(v.preferred, hashing.String(key)) }

// holdsBack reports whether call must wait for earlier sends to be rerouted. All
// sends wait for the backlog, which keeps it bounded.
func (v *view) holdsBack(b Balance, call *dispatch.Call) bool {
	if call.OneWay && len(v.backlogKeys) > 0 {
		return true
	}
	return b.routesByKey(call) && (v.backlogKeys[call.Key] || v.awaitsFlush(call.Key))
}

// awaitsFlush reports whether key has just left a provider that may still have its sends.
func (v *view) awaitsFlush(key string) bool {
	if len(v.flushing) == 0 || key == "" {
		return false
	}
	before := rendezvous(slices.Concat(v.preferred, v.flushing), hashing.String(key))
	return slices.Contains(v.flushing, before)
}
