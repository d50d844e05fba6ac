package cluster

import (
	"context"
	"math"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// lease is one node's hold on one shard for one epoch.
//
// To drain it, the node closes a signal and then looks for running calls, while a
// call adds itself to those and then looks at the signal. If the node gives up on
// a call, what the call changed is dropped, since its lease has ended.
type lease struct {
	// All fixed.
	node    *node
	shard   int
	epoch   uint64
	ctx     context.Context // ends with the lease
	end     context.CancelFunc
	running chan struct{} // a token for each call that has changes or an answer still to give the node
	closing chan struct{} // closed when only calls from other keys may start
	closed  chan struct{} // closed when no call may start

	closingSince time.Time // only the node touches this
}

func newLease(n *node, shard int, epoch uint64) *lease {
	l := &lease{
		node: n, shard: shard, epoch: epoch,
		running: make(chan struct{}, math.MaxInt32), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	l.ctx, l.end = context.WithCancel(n.ctx)
	return l
}

// enter reports whether a call may start. A call from another key may do so for
// longer, since the drain could be waiting for that key.
func (l *lease) enter(fromKey bool) bool {
	l.running <- struct{}{}
	limit := l.closing
	if fromKey {
		limit = l.closed
	}
	if chans.IsClosed(limit) || l.ctx.Err() != nil {
		l.leave()
		return false
	}
	return true
}

func (l *lease) leave() { <-l.running }

func (l *lease) beginDrain() {
	l.closingSince = time.Now()
	close(l.closing)
}

// drained moves the drain on, and reports whether it is over: no call runs, or
// those that do have outlasted timeout.
func (l *lease) drained(timeout time.Duration) bool {
	waited := time.Since(l.closingSince)
	if !chans.IsClosed(l.closed) && (l.idle() || waited >= timeout/2) {
		close(l.closed)
	}
	return chans.IsClosed(l.closed) && (l.idle() || waited >= timeout)
}

func (l *lease) idle() bool {
	_, busy := chans.Poll(l.running)
	if busy {
		l.running <- struct{}{}
	}
	return !busy
}
