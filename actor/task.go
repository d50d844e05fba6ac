package actor

import (
	"context"
	"fmt"
	"time"
)

// maxTasks bounds one actor's timers, tasks and watches together.
const maxTasks = 1 << 17

// task is a timer, or work off the actor's turn. Either ends by posting its tag
// to the mailbox, so it keeps its place among the messages.
type task struct {
	tag        tag
	then       func(context.Context) error // runs on the actor's turn
	background bool                        // it does not count as pending
	forMessage bool                        // it is from Go, and a message led to it

	timer  *time.Timer
	period time.Duration // of a repeating timer

	cancel context.CancelFunc // of work
	ended  chan struct{}
}

// taskSet holds the tasks of one incarnation that have yet to be finished.
type taskSet struct {
	live        map[*task]struct{}
	pending     int32 // those that are not in the background
	forMessages int32 // those that a message led to
	inMessage   bool  // the turn in hand is a message's, or that of a task that one led to
	wrap        func(context.Context, func(context.Context) error) error
}

func (s *taskSet) add(t *task) {
	if s.live == nil {
		s.live = make(map[*task]struct{})
	}
	s.live[t] = struct{}{}
	s.count(t, 1)
}

func (s *taskSet) count(t *task, change int32) {
	if !t.background {
		s.pending += change
	}
	if t.forMessage {
		s.forMessages += change
	}
}

func (s *taskSet) has(t *task) bool {
	_, found := s.live[t]
	return found
}

func (s *taskSet) remove(t *task) {
	if s.has(t) {
		s.count(t, -1)
	}
	delete(s.live, t)
}

// addTask reports false if the actor is ending. Passing the limit is a crash.
func (in *incarnation) addTask(t *task, then func(context.Context) error) bool {
	if len(in.tasks.live) >= maxTasks {
		in.fail(fmt.Errorf("%w: %s has %d timers, tasks and watches; cancel those it no longer needs", ErrFull, in.node.path, maxTasks))
	}
	if in.over {
		return false
	}
	t.tag.task, t.then = t, then
	in.tasks.add(t)
	return true
}

func (in *incarnation) postTask(t *task) {
	in.node.box.post(&t.tag, in.turn.Done())
	in.node.wake()
}

// finishTask takes a task from the mailbox. One that was cancelled, or that belongs
// to an earlier incarnation, is not in the set.
func (in *incarnation) finishTask(t *task) {
	if !in.tasks.has(t) {
		return
	}
	if t.period > 0 {
		t.timer.Reset(t.period)
	} else {
		in.tasks.remove(t)
	}
	in.tasks.inMessage = t.forMessage
	if in.tasks.wrap == nil {
		in.run(t.then)
		return
	}
	in.run(func(ctx context.Context) error { return in.tasks.wrap(ctx, t.then) })
}

func (t *task) abandon() {
	t.then = nil // the runtime keeps a stopped timer for a while, which must not pin the actor's state
	if t.timer != nil {
		t.timer.Stop()
	}
	if t.cancel != nil {
		t.cancel()
	}
	if t.ended != nil {
		<-t.ended
	}
}

// Pending returns how many timers from After, and tasks from Go, have yet to finish.
// It leaves out Every, WhenIdle and Watch, which may go on for ever. forMessages counts
// only the tasks that were started for a message, or by the result of such a task.
func (s *Scope) Pending() (all, forMessages int) {
	return int(s.tasks.pending), int(s.tasks.forMessages)
}

// WrapTasks makes each timer, task result and notice go through wrap, which must
// call run. It is for code that has something to do after every turn. An earlier
// wrap runs around a later one.
func (s *Scope) WrapTasks(wrap func(ctx context.Context, run func(context.Context) error) error) {
	outer := s.tasks.wrap
	if outer == nil {
		s.tasks.wrap = wrap
		return
	}
	s.tasks.wrap = func(ctx context.Context, run func(context.Context) error) error {
		return outer(ctx, func(ctx context.Context) error { return wrap(ctx, run) })
	}
}

// After runs f on the actor's turn once d has passed, unless the actor calls
// cancel first. An actor may have 131,072 timers, tasks and watches at a time;
// one more crashes it with ErrFull.
func (s *Scope) After(d time.Duration, f func(context.Context) error) (cancel func()) {
	return s.schedule(d, new(task), f)
}

// Every is After, repeated. Each period starts when f does, so ticks never pile
// up behind a slow actor. Like time.NewTicker, it panics unless period is positive.
func (s *Scope) Every(period time.Duration, f func(context.Context) error) (cancel func()) {
	if period <= 0 {
		panic("actor: Every needs a positive period")
	}
	return s.schedule(period, &task{period: period, background: true}, f)
}

func (s *Scope) schedule(d time.Duration, t *task, f func(context.Context) error) (cancel func()) {
	if added := s.addTask(t, f); !added {
		return func() {}
	}
	if d <= 0 { // under synctest, Go's race detector can crash over timers that are due at once
		go s.postTask(t)
		return func() { s.tasks.remove(t) }
	}
	t.timer = time.AfterFunc(d, func() { s.postTask(t) })
	return func() {
		t.timer.Stop()
		s.tasks.remove(t)
	}
}

// Go runs work off the actor's turn, then passes its result to then, on the
// actor's turn and in its place among the messages. work must not touch the
// actor's state; its panic crashes the actor. Calling cancel, or the actor's
// crash or end, cancels work's context and drops its result.
func Go[T any](s *Scope, work func(context.Context) (T, error), then func(context.Context, T, error) error) (cancel func()) {
	return runTask(s, &task{forMessage: s.tasks.inMessage}, work, then)
}

func runTask[T any](s *Scope, t *task, work func(context.Context) (T, error), then func(context.Context, T, error) error) (cancel func()) {
	var (
		result    result[T]
		panicked  error
		cancelled bool
	)
	added := s.addTask(t, func(ctx context.Context) error {
		if panicked != nil || cancelled {
			return panicked
		}
		return then(ctx, result.value, result.err)
	})
	if !added {
		return func() {}
	}
	var ctx context.Context
	ctx, t.cancel = context.WithCancel(s.Context())
	t.ended = make(chan struct{})
	go func() {
		defer close(t.ended)
		defer s.postTask(t)
		defer t.cancel()
		protect(func() { result.value, result.err = work(ctx) }, func(p *PanicError) { panicked = p })
	}()
	return func() {
		cancelled = true
		t.cancel()
	}
}

// Watchable is anything that ends: a ref, a supervisor, a service, a server, a
// context.
type Watchable interface {
	Done() <-chan struct{}
	Err() error
}

// Ended is the notice that something watched has ended.
type Ended struct {
	Who Watchable
	Err error // nil after a normal end
}

// Watch runs notice on the actor's turn, once, when who has ended for good, and
// after every message that who sent to this actor.
func (s *Scope) Watch(who Watchable, notice func(context.Context, Ended) error) (cancel func()) {
	if ctx, ok := who.(context.Context); ok {
		return s.watchContext(ctx, notice)
	}
	return runTask(s, &task{background: true}, func(ctx context.Context) (Ended, error) {
		select {
		case <-who.Done():
			return Ended{who, who.Err()}, nil
		case <-ctx.Done():
			return Ended{}, ctx.Err()
		}
	}, func(ctx context.Context, e Ended, err error) error {
		if err != nil {
			return nil //nolint:nilerr // The watcher itself is stopping.
		}
		return notice(ctx, e)
	})
}

// watchContext needs no goroutine, so an idle actor that watches a context has none.
func (s *Scope) watchContext(who context.Context, notice func(context.Context, Ended) error) (cancel func()) {
	t := &task{background: true}
	added := s.addTask(t, func(ctx context.Context) error { return notice(ctx, Ended{who, who.Err()}) })
	if !added {
		return func() {}
	}
	stop := context.AfterFunc(who, func() { s.postTask(t) })
	t.cancel = func() { stop() }
	return func() {
		stop()
		s.tasks.remove(t)
	}
}
