package transport

import (
	"context"
	"math"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Terms is what a stream shares with others. The zero value has no growth, and no
// limit on overdrafts.
type Terms struct {
	// Growth is what this end's window grows from.
	Growth *Pool
	// Overdraft covers the items that this end sends beyond the stream's own memory and
	// the growth of its window. It is nil if the peer does not answer a Blocked frame.
	Overdraft *Pool
	// MaxItem is the size of the largest item that this end takes.
	MaxItem int
	// Budget is set at a server.
	Budget Budget
}

// Budget is a server's budget as a stream's program sees it. Its methods wait until
// there is room, and are safe for any goroutine.
type Budget interface {
	// ReserveEncoded is for an item on its way to the socket. Release it once it is sent.
	ReserveEncoded(ctx context.Context, bytes int) (release func(), err error)
	// ReserveDecoded is for an item that the program holds.
	ReserveDecoded(ctx context.Context, bytes int) (release func(), err error)
}

// Pool is bytes that streams share. Nobody waits for them. It is safe for any goroutine.
type Pool struct {
	taken chan struct{} // a token for each unit in use
	unit  int
}

// NewPool returns a pool of about size bytes.
func NewPool(size int) *Pool {
	const tokens, leastUnit = 2048, 8 << 10
	unit := max(size/tokens, leastUnit)
	return &Pool{taken: make(chan struct{}, max(size/unit, 1)), unit: unit}
}

func (p *Pool) tokens(bytes int) int { return min((bytes+p.unit-1)/p.unit, cap(p.taken)) }

// lease is one stream's part of a pool. One goroutine at a time grows it, and any may
// shrink it. The lengths of the channels may be stale, and only say how much to ask for.
// The bound holds regardless, since each unit is a token that had to fit into the pool. A
// sender that is refused in error asks its receiver for room, as it does of an empty pool.
type lease struct {
	pool    *Pool // nil for none
	held    chan struct{}
	watched bool // the stream's end will empty it; whoever grows it owns this
}

func newLease(p *Pool) lease {
	if p == nil {
		return lease{}
	}
	return lease{pool: p, held: make(chan struct{}, cap(p.taken))}
}

func (l *lease) supply() supply {
	p := l.pool
	if p == nil {
		return supply{}
	}
	return supply{size: cap(p.taken) * p.unit, free: (cap(p.taken) - len(p.taken)) * p.unit, held: len(l.held) * p.unit}
}

// cover grows the lease to bytes, or leaves it as it is and returns false. The whole
// pool covers any size. The lease lasts until life ends.
func (l *lease) cover(life context.Context, bytes int) bool {
	if l.pool == nil || bytes <= 0 {
		return true
	}
	lacking := l.pool.tokens(bytes) - len(l.held)
	if lacking > cap(l.pool.taken)-len(l.pool.taken) {
		return false
	}
	for got := range lacking {
		if taken := chans.Offer(l.pool.taken, struct{}{}); !taken {
			l.giveTokens(got)
			return false
		}
		l.held <- struct{}{}
	}
	if !l.watched {
		l.watched = true
		context.AfterFunc(life, l.giveAll)
	}
	if lacking > 0 && life.Err() != nil {
		l.giveAll()
	}
	return true
}

// roundUp returns how much a lease that covers bytes covers at least.
func (l *lease) roundUp(bytes int) int {
	if l.pool == nil {
		return math.MaxInt
	}
	return max(l.pool.tokens(bytes)*l.pool.unit, bytes, 0)
}

// resize makes the lease as near to bytes as the pool allows.
func (l *lease) resize(life context.Context, bytes int) {
	if l.pool != nil {
		s := l.supply()
		l.giveTokens(len(l.held) - l.pool.tokens(bytes))
		l.cover(life, min(bytes, s.held+s.free))
	}
}

func (l *lease) give(bytes int) {
	if l.pool != nil {
		l.giveTokens(l.pool.tokens(bytes))
	}
}

func (l *lease) giveAll() { l.giveTokens(cap(l.held)) }

func (l *lease) giveTokens(n int) {
	for range n {
		if _, held := chans.Poll(l.held); !held {
			return
		}
		<-l.pool.taken
	}
}

// Slots bounds the number of open streams. It is safe for any goroutine.
type Slots chan struct{}

// Take gets a slot for a stream that is about to open, or returns false. Free or
// FreeAfter must follow.
func (s Slots) Take() bool { return chans.Offer(s, struct{}{}) }

// Free gives a slot back.
func (s Slots) Free() { <-s }

// FreeAfter gives a slot back when the caller's end is done.
func (s Slots) FreeAfter(end *StreamEnd) { end.OnDone(s.Free) }
