package actor

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// Done, returned from a Receive, a timer or a loop, ends the actor normally.
	Done = errors.New("actor: done") //nolint:staticcheck // A signal, like fs.SkipDir.

	// ErrStopped means that the actor or parent has ended, or is ending.
	ErrStopped = errors.New("actor: stopped")
	// ErrFull means that a mailbox or a stash has no room.
	ErrFull = errors.New("actor: full")
	// ErrCrashed wraps the cause of a crash for those who waited for an answer.
	ErrCrashed = errors.New("actor: crashed")
	// ErrSelf means that an actor would have waited for itself.
	ErrSelf = errors.New("actor: an actor cannot wait for itself; call the code directly, or use actor.Go")
	// ErrNameTaken means that a sibling already has the name.
	ErrNameTaken = errors.New("actor: name taken")
	// ErrRestartLimit is the cause of a parent's failure when a child crashes too often.
	ErrRestartLimit = errors.New("actor: restart limit reached")

	errGoexit   = errors.New("runtime.Goexit was called")
	errNoInit   = errors.New("actor: the init function is nil")
	errNoParent = errors.New("actor: the parent is nil; pass a system from NewSystem, a supervisor or an actor's context")
	errZeroRef  = fmt.Errorf("%w: this is a zero Ref; use the one that Spawn returned", ErrStopped)
)

// PanicError is the cause of a crash by panic or by runtime.Goexit.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// StuckError names the actors that were still running when a stop gave up on
// them. Go cannot kill a goroutine: their contexts are cancelled, and they take
// no further message.
type StuckError struct {
	Paths []string
	// Cause is the error of the caller's context, or nil if a StopTimeout passed.
	Cause error
}

func (e *StuckError) Error() string {
	const most = 10
	list := strings.Join(e.Paths[:min(len(e.Paths), most)], ", ")
	if len(e.Paths) > most {
		list += fmt.Sprintf(" and %d more", len(e.Paths)-most)
	}
	if e.Cause != nil {
		return fmt.Sprintf("actor: stop cut short (%v); still running: %s", e.Cause, list)
	}
	return "actor: did not stop in time, and should watch its context: " + list
}

func (e *StuckError) Unwrap() error { return e.Cause }
