package dispatch

import (
	"context"
	"maps"
)

// outgoing is what a context adds to the calls made with it.
type outgoing struct {
	headers map[string]string
	lane    Lane
	hasLane bool
}

type outgoingKey struct{}

func outgoingOf(ctx context.Context) outgoing {
	o, _ := ctx.Value(outgoingKey{}).(outgoing)
	return o
}

// WithHeader adds a header to the calls made with the context. The handler finds
// it in InfoOf; it does not pass on to the handler's own calls.
func WithHeader(ctx context.Context, name, value string) context.Context {
	o := outgoingOf(ctx)
	o.headers = withEntry(o.headers, name, value)
	return context.WithValue(ctx, outgoingKey{}, o)
}

// WithLane asks for a lane for the calls made with the context. A server grants
// it only if its configuration says so.
func WithLane(ctx context.Context, lane Lane) context.Context {
	o := outgoingOf(ctx)
	o.lane, o.hasLane = lane.known(), true
	return context.WithValue(ctx, outgoingKey{}, o)
}

func withEntry(m map[string]string, name, value string) map[string]string {
	c := make(map[string]string, len(m)+1)
	maps.Copy(c, m)
	c[name] = value
	return c
}
