package actor

import (
	"context"
	"fmt"
	"iter"
	"time"
)

// order is what a node has been told to do. A later one overrides an earlier.
type order uint8

const (
	carryOn order = iota
	pause         // stop now, and wait to be restarted
	drain         // end after the accepted messages
	stop          // end now
)

// ending is how a life ended.
type ending struct {
	cause       error // nil if it ended normally
	failedStart bool
}

// initFunc builds the state of one life, and returns its loop.
type initFunc func(*Scope) (func(context.Context) error, error)

// node is a member of the tree: an actor, or a supervisor, which has no mailbox
// and no goroutine.
type node struct {
	// Fixed before the node first starts.
	keeper  *keeper
	parent  *node
	spec    Spec
	path    string
	box     inbox
	init    initFunc
	ownLoop bool

	closing chan struct{} // closed when the mailbox takes no more
	done    chan struct{} // closed at the end, after err is set
	err     error

	// Only the keeper touches the rest.
	ending
	state      State
	order      order
	life       *Scope
	firstStart chan<- error // Spawn waits on it; nil once the node has started
	manual     bool         // it manages its own shutdown
	drained    bool         // its latest life was told to drain, or finished unasked
	sweeping   bool
	stuck      []string // abandoned actors: itself, or those below
	timer      *time.Timer
	limit      *time.Timer // on a drain that nobody waits for
	budget     budget
	restarts   int
	lastCrash  error
	family     *family
	attached   any

	prev, next *node // siblings, in start order
	awaited    bool  // the parent waits for it to start or stop
	due        bool  // it is part of a group restart
}

func newNode(k *keeper, parent *node, spec Spec, box inbox) *node {
	return &node{
		keeper: k, parent: parent, spec: spec, box: box,
		closing: make(chan struct{}), done: make(chan struct{}),
	}
}

func (n *node) within(ancestor *node) bool {
	for ; n != nil; n = n.parent {
		if n == ancestor {
			return true
		}
	}
	return false
}

func (n *node) stopped() error {
	if isClosed(n.done) && n.err != nil {
		return fmt.Errorf("%w: %s: %w", ErrStopped, n.path, n.err)
	}
	return fmt.Errorf("%w: %s", ErrStopped, n.path)
}

// sweepIfEnded follows each send, which may have raced with the last sweep.
func (n *node) sweepIfEnded() {
	if isClosed(n.done) {
		go n.sweep()
	}
}

func (n *node) sweep() {
	cause := n.stopped()
	n.report(n.box.sweep(cause), cause)
}

func (n *node) report(letters []any, cause error) {
	if k := n.keeper; len(letters) > 0 && !k.do(func() { k.deadLetters(n, letters, cause) }) {
		k.log.Warn().Str("actor", n.path).Int("count", len(letters)).Msg("dead letters after the system ended")
	}
}

// children yields them in start order. The current one may be removed.
func (n *node) children() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if n.family == nil {
			return
		}
		for c := n.family.first; c != nil; {
			next := c.next
			if !yield(c) {
				return
			}
			c = next
		}
	}
}

// family is a node's children, and the plan by which it is stopping or
// restarting them.
type family struct {
	first, last *node
	names       map[string]struct{}

	toStop    []*node // taken from the end
	order     order   // for those in toStop
	toStart   []*node // taken from the front, once all have stopped
	awaited   int
	backoff   *time.Timer // holds toStart back
	dismissed bool        // the parent itself is going down
}

func (f *family) add(c *node) {
	if c.prev = f.last; f.last == nil {
		f.first = c
	} else {
		f.last.next = c
	}
	f.last = c
}

func (f *family) remove(c *node) {
	if c.prev == nil {
		f.first = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next == nil {
		f.last = c.prev
	} else {
		c.next.prev = c.prev
	}
	c.prev, c.next = nil, nil
	if delete(f.names, c.spec.Name); len(f.names) == 0 {
		f.names = nil // a map never shrinks
	}
}

// replan drops the plan in progress.
func (f *family) replan(o order) {
	f.toStop, f.toStart, f.order, f.awaited = nil, nil, o, 0
	disarm(&f.backoff)
	for c := f.first; c != nil; c = c.next {
		c.awaited = false
	}
}

// draining reports whether the children are ending gracefully. Each must stay up
// until its turn, since its younger siblings may need it to finish their work.
func (f *family) draining() bool { return f.dismissed && f.order == drain }

func (f *family) await(c *node) {
	c.awaited = true
	f.awaited++
}
