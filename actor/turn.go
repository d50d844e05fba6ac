package actor

import "context"

// PathOf returns the path of the actor whose turn ctx marks, or "". Layers above
// use it to refuse a wait that could never end.
func PathOf(ctx context.Context) string {
	if n := turnOf(ctx); n != nil {
		return n.path
	}
	return ""
}
