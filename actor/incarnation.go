package actor

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"runtime/pprof"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// incarnation is one run of an actor, from its init to its clean-up.
type incarnation struct {
	node     *node
	cancel   context.CancelFunc
	commands chan command // the supervisor loop to the actor; has room for each kind once
	turn     turnContext  // its inner context lacks the mark of the actor's turn

	// Only the actor touches these.
	loop        func(context.Context) error
	err         error // why it ends
	askers      askers
	tasks       taskSet
	idle        *idleTimer
	hibernation hibernation
	onShutdown  func(context.Context) error
	cleanups    []func()
	taken       uint32 // messages, timers and task results
	draining    bool   // end once the mailbox is empty
	over        bool   // take no further message
	busy        bool   // a message was taken since the idle timer last looked

	// Only the supervisor loop touches these.
	childless chan struct{} // set once the actor has left its loop, and closed once its children are gone
	idleCheck *alarm        // of an actor made by Spawn, while it is awake
	probes    *probes       // nil unless one is unanswered
}

func (in *incarnation) leftLoop() bool { return in.childless != nil }

// begin is the first goroutine of an incarnation.
func (s *Scope) begin(init initFunc, firstStart chan<- error) {
	in, n := &s.incarnation, s.node
	in.label()

	started := false
	defer func() { in.loopReturned(started, firstStart != nil) }()
	protect(func() {
		loop, err := init(s)
		if err == nil && loop == nil {
			err = errors.New("actor: init returned no function to run")
		}
		if err != nil {
			in.fail(err)
			return
		}
		in.loop, started = loop, true
		in.busy = in.idle != nil // what init took does not count as work
		ownShutdown := in.onShutdown != nil
		n.loop.do(func(t *tree) { t.started(n, in, ownShutdown) })
		chans.Offer(firstStart, nil)
		in.runLoop()
	}, in.panicked)
}

func (in *incarnation) label() {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("actor", in.node.path)))
}

func (in *incarnation) runLoop() {
	if err := in.loop(&in.turn); err != nil {
		in.fail(err)
	}
}

// run calls f on the actor's turn, and ends the incarnation if f fails.
func (in *incarnation) run(f func(context.Context) error) {
	if in.over {
		return
	}
	if err := f(&in.turn); err != nil {
		in.fail(err)
	}
}

// fail ends the incarnation with an error of the user's. Its methods are user code,
// so they first run here, where a panic is only another crash.
func (in *incarnation) fail(err error) {
	_ = err.Error()
	_ = errors.Is(err, errGoexit)
	in.over, in.err = true, err
}

func (in *incarnation) panicked(p *PanicError) { in.err = p }

func (in *incarnation) obey(c command) {
	in.hibernation.withdraw(in.node)
	switch {
	case c == checkIdle:
		in.hibernation.checkIdle(in)
	case c == checkIn:
		in.node.loop.do(func(*tree) { in.probeAnswered() })
	case c != drain:
		in.over = true
		in.cancel() // the supervisor loop does so too, but a busy loop could return before that
	case in.onShutdown != nil && !chans.IsClosed(in.node.closing):
		in.run(in.onShutdown)
	default:
		in.draining = true
	}
}

func (in *incarnation) loopReturned(started, first bool) {
	if started && in.hibernation.returning && in.err == nil {
		in.hibernation.commit(in)
	} else {
		in.end(started, first)
	}
}

// end winds up the incarnation. It is in parts so that a plain end needs no more
// stack than a goroutine starts with.
func (in *incarnation) end(started, first bool) {
	in.hibernation.withdraw(in.node)
	if started && !in.crashed() {
		in.err = nil
	}
	if in.err != nil && (started || !first) { // Spawn returns a first start's error
		in.logCrash(in.err, "actor crashed")
	}
	in.over = true
	in.cancel()

	o := outcome{cause: in.err, failedStart: !started || in.crashedUnprovoked(), tookNothing: !started || in.taken == 0}
	defer in.exit(o)
	if len(in.cleanups) > 0 || len(in.tasks.live) > 0 {
		in.cleanUp(o)
	}
}

// cleanUp ends the children, then the tasks, and then runs what was deferred.
func (in *incarnation) cleanUp(o outcome) {
	n, childless := in.node, make(chan struct{})
	n.loop.do(func(t *tree) { t.beforeCleanUp(n, in, o, childless) })
	select {
	case <-childless:
	case <-n.done:
	}
	for t := range in.tasks.live {
		t.abandon()
	}
	for _, cleanup := range in.cleanups {
		defer protect(cleanup, in.logCleanupPanic)
	}
}

func (in *incarnation) exit(o outcome) {
	in.askers.trim() // building the error is slow, and grows the stack
	if len(in.askers) > 0 {
		cause := in.unanswered()
		for _, q := range in.askers {
			q.fail(cause)
		}
	}
	in.askers, in.cleanups, in.tasks, in.idle, in.onShutdown, in.loop = nil, nil, taskSet{}, nil, nil, nil
	in.node.loop.do(func(t *tree) { t.exited(in.node, in, o) })
}

// crashedUnprovoked reports a crash that no message led to, under a policy that
// would otherwise repeat it without a pause.
func (in *incarnation) crashedUnprovoked() bool {
	return !in.busy && in.node.parent.spec.Children.Backoff < 0
}

// crashed tells a failure from a normal end, and from an actor's way of saying
// that it was interrupted.
func (in *incarnation) crashed() bool {
	if _, panicked := errors.AsType[*PanicError](in.err); panicked {
		return true
	}
	interrupted := in.turn.Err() != nil && (in.node.ownLoop || errors.Is(in.err, context.Canceled))
	return in.err != nil && !errors.Is(in.err, Done) && !interrupted
}

// unanswered is the error for those who still wait when the incarnation ends.
func (in *incarnation) unanswered() error {
	if in.err != nil {
		return fmt.Errorf("%w: %s: %w", ErrCrashed, in.node.path, in.err)
	}
	return fmt.Errorf("%w: %s", ErrStopped, in.node.path)
}

func (in *incarnation) logCrash(cause error, message string) {
	line := in.node.logger().Error()
	if p, ok := errors.AsType[*PanicError](cause); ok {
		line = line.Bytes("stack", p.Stack)
	}
	line.Err(cause).Msg(message)
}

func (in *incarnation) logCleanupPanic(p *PanicError) { in.logCrash(p, "clean-up panicked") }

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
