package registry

import (
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/hashing"
)

// Balance is a way to choose among providers.
type Balance uint8

const (
	// LessLoaded draws two providers, and takes the one that has fewer of this
	// proxy's calls in flight.
	LessLoaded Balance = iota + 1
	// Random draws one.
	Random
	// RoundRobin takes them in turn.
	RoundRobin
	// ByKey sends all calls with one dispatch.Key to one provider, the same in every
	// process. When a provider comes or goes, only its own keys move. Calls without
	// a key go as by LessLoaded.
	ByKey
	// Sticky sends all calls to one provider, until that fails or says that it is
	// Unavailable, and then to the next. It is for an active server and its standbys.
	Sticky
)

// defaultBalance is Sticky for a list of Hadoop or HBase servers, since such a list
// has one active server, and its standbys may answer with old data.
func defaultBalance(source Source, wire conn.Wire) Balance {
	_, isJava := wire.(javaWire)
	switch source.(type) {
	case fixed, DNS, *DNS:
		if isJava {
			return Sticky
		}
	}
	return LessLoaded
}

func (b Balance) routesByKey(call *dispatch.Call) bool { return b == ByKey && call.Key != "" }

// errRetriable is how a Hadoop server that is active asks for the call again later.
const errRetriable = dispatch.Kind("org.apache.hadoop.ipc.RetriableException")

// stays reports whether call must not leave a provider that has failed it with err.
func (b Balance) stays(call *dispatch.Call, err *dispatch.Error) bool {
	switch {
	case b == Sticky:
		return err.Code == dispatch.Overloaded || errors.Is(err, errRetriable)
	case b.routesByKey(call):
		// After an Unknown from a live provider, the next attempt shows whether it is stopping.
		return err.Code == dispatch.Overloaded || initFailed(err) || err.Outcome == dispatch.Unknown && !isLocal(err)
	}
	return false
}

// pick chooses one of providers that is not in tried, or returns nil.
func (b Balance) pick(providers, tried []*provider, key string, turn uint) *provider {
	if len(tried) > 0 {
		providers = slices.DeleteFunc(slices.Clone(providers), func(p *provider) bool { return slices.Contains(tried, p) })
	}
	n := uint(len(providers))
	switch {
	case n == 0:
		return nil
	case n == 1, b == Sticky:
		return providers[0]
	case b == Random:
		return providers[rand.N(n)]
	case b == RoundRobin:
		return providers[turn%n]
	case b == ByKey && key != "":
		return rendezvous(providers, hashing.String(key))
	}
	i := rand.N(n)
	one, other := providers[i], providers[(i+1+rand.N(n-1))%n]
	if len(other.load) < len(one.load) {
		return other
	}
	return one
}

// rendezvous returns the provider that scores highest for a key, or nil if there is none.
func rendezvous(providers []*provider, key uint64) (best *provider) {
	var highest uint64
	for _, p := range providers {
		if score := hashing.Mix(p.hash ^ key); score >= highest {
			best, highest = p, score
		}
	}
	return best
}
