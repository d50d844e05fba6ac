package actor

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"runtime/pprof"
)

// live is the goroutine of one life of an actor.
func (s *Scope) live(init initFunc, firstStart chan<- error) {
	n, k := s.node, s.node.keeper
	s.label()

	started := false
	defer func() { s.leave(started, firstStart != nil) }()
	protect(func() {
		loop, err := init(s)
		if err == nil && loop == nil {
			err = errors.New("actor: init returned no function to run")
		}
		if err != nil {
			s.err = err
			return
		}
		s.loop, started = loop, true
		s.busy = s.idle != nil // what init took does not count as work
		manual := s.onShutdown != nil
		k.do(func() { k.started(n, s, manual) })
		offer(firstStart, nil)
		s.runLoop()
	}, s.panicked)
}

func (s *Scope) label() {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("actor", s.node.path)))
}

func (s *Scope) runLoop() {
	if err := s.loop(&s.turn); err != nil {
		s.err = err
	}
}

func (s *Scope) panicked(p *PanicError) { s.err = p }

// leave follows the loop's return.
func (s *Scope) leave(started, first bool) {
	if started && s.yielding && s.err == nil {
		s.hibernate()
	} else {
		s.die(started, first)
	}
}

// die winds up a life. It is in parts so that a plain end needs no more stack than
// a goroutine starts with.
func (s *Scope) die(started, first bool) {
	if started && !s.crashed() {
		s.err = nil
	}
	if s.err != nil && (started || !first) { // Spawn returns a first start's error
		s.logCrash(s.err, "actor crashed")
	}
	s.over = true
	s.cancel()

	e := ending{cause: s.err, failedStart: !started || s.fellAtOnce()}
	defer s.exit(e)
	if len(s.cleanups) > 0 || len(s.tasks) > 0 {
		s.cleanUp(e)
	}
}

// cleanUp ends the children, then the tasks, and then runs what was deferred.
func (s *Scope) cleanUp(e ending) {
	n, k, childless := s.node, s.node.keeper, make(chan struct{})
	k.do(func() { k.park(n, s, e, childless) })
	select {
	case <-childless:
	case <-n.done:
	}
	for t := range s.tasks {
		t.abandon()
	}
	for _, cleanup := range s.cleanups {
		defer protect(cleanup, s.logCleanupPanic)
	}
}

func (s *Scope) exit(e ending) {
	if len(s.askers) > 0 {
		cause := s.unanswered()
		for _, q := range s.askers {
			q.fail(cause)
		}
	}
	s.askers, s.cleanups, s.tasks, s.idle, s.onShutdown, s.loop = nil, nil, nil, nil, nil, nil
	n, k := s.node, s.node.keeper
	k.do(func() { k.exited(n, s, e) })
}

// fellAtOnce reports a crash that no message led to, under a policy that would
// otherwise repeat it without a pause.
func (s *Scope) fellAtOnce() bool { return !s.busy && s.node.parent.spec.Children.Backoff < 0 }

// crashed tells a failure from a normal end, and from an actor's way of saying
// that it was interrupted.
func (s *Scope) crashed() bool {
	if _, panicked := errors.AsType[*PanicError](s.err); panicked {
		return true
	}
	interrupted := s.ctx.Err() != nil && (s.node.ownLoop || errors.Is(s.err, context.Canceled))
	return s.err != nil && !errors.Is(s.err, Done) && !interrupted
}

// unanswered is the error for those who still wait when this life ends.
func (s *Scope) unanswered() error {
	if s.err != nil {
		return fmt.Errorf("%w: %s: %w", ErrCrashed, s.node.path, s.err)
	}
	return fmt.Errorf("%w: %s", ErrStopped, s.node.path)
}

func (s *Scope) logCrash(cause error, message string) {
	line := s.Log().Error()
	if p, ok := errors.AsType[*PanicError](cause); ok {
		line = line.Bytes("stack", p.Stack)
	}
	line.Err(cause).Msg(message)
}

func (s *Scope) logCleanupPanic(p *PanicError) { s.logCrash(p, "clean-up panicked") }

// protect runs f and passes its panic or Goexit to failed. A Goexit goes on
// unwinding afterwards, so callers finish their own work in a defer.
func protect(f func(), failed func(*PanicError)) {
	returned := false
	defer func() {
		if returned {
			return
		}
		p := &PanicError{Value: recover(), Stack: debug.Stack()}
		if p.Value == nil {
			p.Value = errGoexit
		}
		failed(p)
	}()
	f()
	returned = true
}
