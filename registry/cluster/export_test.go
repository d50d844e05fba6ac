package cluster

import "github.com/stagecoach/stagecoach/dispatch"

// LimitForwarding lowers the number of calls that a service, not yet in use, forwards at once.
func LimitForwarding(service *dispatch.Service, calls int) {
	hostOf(service).forwarding = make(chan struct{}, calls)
}

// SealedOrigin returns the header by which a node of the store with that id names a caller.
func SealedOrigin(store, key, identity string) string {
	return secret(store).seal(key, callers.encode(caller{Identity: identity}))
}
