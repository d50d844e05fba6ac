package actor

import (
	"context"

	"github.com/rs/zerolog"
)

// Scope is the part of an actor's Context that does not depend on its message type:
// timers, tasks, children and clean-up, which all end when the actor crashes or
// ends. Only the actor may use it, except that Path, Context, Log, DeadLetters and
// its use as a Parent are safe for any goroutine.
//
// The functions that it runs on the actor's turn, which is to say between its
// messages, are treated as Receive is: an error is a crash, and Done ends the actor.
type Scope struct {
	incarnation
}

func newScope(n *node) *Scope {
	ctx, cancel := context.WithCancel(context.Background())
	return &Scope{incarnation{node: n, cancel: cancel, commands: make(chan command, commandKinds), turn: turnContext{ctx, n}}}
}

func (s *Scope) place() (*node, *incarnation) { return s.node, &s.incarnation }

// Path returns the actor's place in the tree.
func (s *Scope) Path() string { return s.node.path }

// Context returns a context that ends when the actor is told to stop, crashes or
// ends. It does not mark the actor's turn, so any goroutine may use it.
func (s *Scope) Context() context.Context { return s.turn.Context }

// Log returns the system's logger with the actor's path. Its lines wait in a queue,
// so logging never waits for the writer; see Config.Logger.
func (s *Scope) Log() *zerolog.Logger { return s.node.logger() }

// Defer runs cleanup when the actor crashes or ends, once its
// children and tasks have ended. The last one deferred runs first.
func (s *Scope) Defer(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// Interrupt runs unblock, on another goroutine, as soon as the actor's context is
// cancelled, which at the latest is when it crashes or ends. That should make the
// actor's system call return, for example by closing the socket.
func (s *Scope) Interrupt(unblock func()) {
	ran := make(chan struct{})
	context.AfterFunc(s.Context(), func() {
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
	s.node.reportDeadLetters(messages, cause)
}
