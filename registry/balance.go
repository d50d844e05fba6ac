package registry

import (
	"math/rand/v2"
	"slices"
)

// Balance is a way to choose among providers.
type Balance uint8

const (
	// LessLoaded draws two providers, and takes the one that has fewer of this
	// proxy's calls in flight.
	LessLoaded Balance = iota
	// Random draws one.
	Random
	// RoundRobin takes them in turn.
	RoundRobin
	// ByKey sends all calls with one dispatch.Key to one provider, the same in every
	// process. When a provider comes or goes, only its own keys move. Calls without
	// a key go as by LessLoaded.
	ByKey
)

// pick chooses one of providers that is not in tried, or returns nil.
func (b Balance) pick(providers, tried []*provider, key string, turn uint) *provider {
	if len(tried) > 0 {
		providers = slices.DeleteFunc(slices.Clone(providers), func(p *provider) bool { return slices.Contains(tried, p) })
	}
	n := uint(len(providers))
	switch {
	case n == 0:
		return nil
	case n == 1:
		return providers[0]
	case b == Random:
		return providers[rand.N(n)]
	case b == RoundRobin:
		return providers[turn%n]
	case b == ByKey && key != "":
		return rendezvous(providers, hash(key))
	}
	i := rand.N(n)
	one, other := providers[i], providers[(i+1+rand.N(n-1))%n]
	if len(other.load) < len(one.load) {
		return other
	}
	return one
}

// rendezvous returns the provider that scores highest for a key.
func rendezvous(providers []*provider, key uint64) (best *provider) {
	var highest uint64
	for _, p := range providers {
		if score := mix(p.hash ^ key); score >= highest {
			best, highest = p, score
		}
	}
	return best
}

// hash is 64-bit FNV-1a, mixed. Consumers must agree on it, so it cannot change.
func hash(s string) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(s) {
		h = (h ^ uint64(s[i])) * 1099511628211
	}
	return mix(h)
}

// mix is the last step of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
