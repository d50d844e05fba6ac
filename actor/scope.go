package actor

import (
	"context"

	"github.com/rs/zerolog"
)

// Scope is the part of an actor's life that does not depend on its message type:
// timers, tasks, children and clean-up, which all end when the actor crashes or
// ends. Only the actor may use it, except that Path, Log, DeadLetters and its
// use as a Parent are safe for any goroutine.
//
// The functions that it runs on the actor's turn are treated as Receive is:
// an error is a crash, and Done ends the actor.
type Scope struct {
	node    *node
	ctx     context.Context // without the mark of the actor's turn
	cancel  context.CancelFunc
	signals chan order // keeper to actor; has room for each order once

	// Only the actor touches these.
	turn       turnContext
	draining   bool // end once the mailbox is empty
	over       bool // take no further message
	busy       bool // a message was taken since the idle timer last looked
	hibernates bool
	yielding   bool // the loop is returning only to hibernate
	loop       func(context.Context) error
	err        error // why this life ends
	askers     askers
	tasks      map[*task]struct{}
	idle       *idleTimer
	onShutdown func(context.Context) error
	cleanups   []func()

	// Only the keeper touches this. It is set once the actor has left its loop,
	// and closed once its children are gone.
	parked chan struct{}
	probe  *probe // the keeper's too; nil unless one is out
}

func newScope(n *node) *Scope {
	s := &Scope{node: n, signals: make(chan order, stop+1)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.turn = turnContext{s.ctx, n}
	return s
}

func (s *Scope) place() (*node, *Scope) { return s.node, s }

// Path returns the actor's place in the tree.
func (s *Scope) Path() string { return s.node.path }

// Log returns the system's logger with the actor's path.
func (s *Scope) Log() *zerolog.Logger {
	log := s.node.keeper.log.With().Str("actor", s.node.path).Logger()
	return &log
}

// Defer runs cleanup when this life ends, by a crash or otherwise, once the
// actor's children and tasks have ended. The last one deferred runs first.
func (s *Scope) Defer(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// Interrupt runs unblock, on another goroutine, as soon as the actor's context is
// cancelled, which at the latest is when this life ends. It should make the
// actor's system call return, for example by closing the socket.
func (s *Scope) Interrupt(unblock func()) {
	ran := make(chan struct{})
	context.AfterFunc(s.ctx, func() {
		defer close(ran)
		protect(unblock, s.logCleanupPanic)
	})
	s.Defer(func() { <-ran })
}

// OnShutdown, called from init, lets the actor manage its own graceful end.
// Shutdown then leaves the mailbox open and runs begin on the actor's turn, and
// the actor returns Done when it has finished.
func (s *Scope) OnShutdown(begin func(context.Context) error) { s.onShutdown = begin }

// DeadLetters reports messages that the actor accepted and will never handle,
// such as those in a queue of its own.
func (s *Scope) DeadLetters(cause error, messages ...any) {
	s.node.report(messages, cause)
}

func (s *Scope) obey(o order) {
	switch {
	case o == carryOn: // Survey's probe
	case o != drain:
		s.over = true
	case s.onShutdown != nil && !isClosed(s.node.closing):
		s.run(s.onShutdown)
	default:
		s.draining = true
	}
}

// run calls f on the actor's turn, and ends this life if f fails.
func (s *Scope) run(f func(context.Context) error) {
	if s.over {
		return
	}
	if err := f(&s.turn); err != nil {
		s.over, s.err = true, err
	}
}
