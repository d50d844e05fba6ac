package cluster

// SealedOrigin returns the header by which a node of the store with that id names a caller.
func SealedOrigin(store, key, identity string) string {
	return secret(store).seal(key, callers.encode(caller{Identity: identity}))
}
