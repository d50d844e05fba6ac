package actor

import (
	"context"
	"fmt"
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
	sleeper chan *Scope // a Loop's life while it hibernates, for whoever rouses it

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

// newNode returns a usable node even if spec is wrong.
func newNode(spec Spec) (*node, error) {
	spec, err := spec.withDefaults()
	return &node{spec: spec, closing: make(chan struct{}), done: make(chan struct{})}, err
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

// sent follows each send, which may have raced with the last sweep.
func (n *node) sent() {
	if n.rouse(); isClosed(n.done) {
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
