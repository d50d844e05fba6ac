package actor

import (
	"container/list"
	"context"
	"fmt"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// command is what the supervisor loop tells a node to do.
type command uint8

const (
	noCommand command = iota

	// Ways to go down. A later one in this list overrides an earlier.
	pause // stop now, and wait to be restarted
	drain // end after the accepted messages
	stop  // end now

	// Probes, which an actor answers before its next message.
	checkIn
	checkIdle // and hibernate, if nothing has come since the last one

	commandKinds
)

// outcome is how an incarnation ended.
type outcome struct {
	cause       error // nil if it ended normally
	failedStart bool
	tookNothing bool // it took no message, timer or task result
}

// initFunc builds the state of one incarnation, and returns its loop.
type initFunc func(*Scope) (func(context.Context) error, error)

// node is a member of the tree: an actor, or a supervisor, which has no mailbox
// and no goroutine.
type node struct {
	// Fixed before the node first starts.
	loop         *supervisorLoop
	parent       *node
	spec         Spec
	path         string
	box          inbox
	init         initFunc
	hibernating  chan *incarnation // holds one that has no goroutine, for whoever wakes it
	ownLoop      bool              // it was made by Loop
	sizedMailbox bool              // Spec.Mailbox was set
	exactMailbox bool              // probes may not borrow a slot, so the actor waits on its commands too

	closing chan struct{} // closed when the mailbox takes no more
	done    chan struct{} // closed at the end, after err is set
	err     error

	// Only the supervisor loop touches the rest.
	outcome
	state      State
	current    *incarnation
	firstStart chan<- error // Spawn waits on it; nil once the node has started
	alarm      *alarm       // its back-off, or its StopTimeout
	drainLimit *alarm       // on a drain that nobody waits for
	failures   *failures    // nil until it has had one
	children   *childSet
	position   *list.Element // among its siblings
	attached   any

	command     command
	ownShutdown bool // it has called OnShutdown
	drained     bool // its latest incarnation was told to drain, or finished unasked
	sweeping    bool
	awaited     bool // the parent waits for it to start or stop
	inGroup     bool // it is part of a group restart
	overdue     bool // it has outlasted its StopTimeout, and restarts if it ever returns
}

// failures is what most nodes never need, and so do not carry.
type failures struct {
	history   restartHistory
	restarts  int
	lastCrash error
	crashLoop bool     // the log has said that it keeps crashing
	stuck     []string // abandoned actors: itself, or those below
}

func (n *node) ensureFailures() *failures {
	if n.failures == nil {
		n.failures = new(failures)
	}
	return n.failures
}

// stuck returns the paths of the abandoned actors: n itself, or those below it.
func (n *node) stuck() []string {
	if n.failures == nil {
		return nil
	}
	return n.failures.stuck
}

func (n *node) addStuck(paths ...string) {
	if len(paths) > 0 {
		n.ensureFailures().stuck = append(n.stuck(), paths...)
	}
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

// neverGivesUp reports whether n is a system with no restart limit, which no
// child's failure may end.
func (n *node) neverGivesUp() bool { return n.parent == nil && n.spec.Children.MaxRestarts < 0 }

func (n *node) restartable() bool { return n.firstStart == nil && n.spec.Restart != Temporary }

func (n *node) closeMailbox() {
	if !chans.IsClosed(n.closing) {
		close(n.closing)
	}
}

func (n *node) stopped() error {
	if chans.IsClosed(n.done) && n.err != nil {
		return fmt.Errorf("%w: %s: %w", ErrStopped, n.path, n.err)
	}
	return fmt.Errorf("%w: %s", ErrStopped, n.path)
}

// afterSend follows each send, which may have come after the last sweep.
func (n *node) afterSend() {
	n.wake()
	if chans.IsClosed(n.done) {
		n.sweepLate()
	}
}

// sweepLate reports what has reached the mailbox of a node that has ended.
func (n *node) sweepLate() {
	if rest := n.box.leftovers(); rest != nil {
		go n.sweep(rest)
	}
}

// sweep may run a message's own code, so it needs a goroutine of its own.
func (n *node) sweep(rest leftovers) {
	cause := n.stopped()
	n.reportDeadLetters(rest(cause), cause)
}

func (n *node) reportDeadLetters(letters []any, cause error) {
	if len(letters) == 0 {
		return
	}
	counted := n.loop.do(func(t *tree) {
		t.deadLetters += uint64(len(letters))
		t.loop.log.deadLetters(n.path, letters, cause)
	})
	if !counted {
		n.logger().Warn().Int("count", len(letters)).Msg("dead letters after the system ended")
	}
}
