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
	tag  tag
	then func(context.Context) error // runs on the actor's turn

	timer  *time.Timer
	period time.Duration // of a repeating timer

	cancel context.CancelFunc // of work
	ended  chan struct{}
}

// begin registers a task. Passing the limit is a crash, and returns nil.
func (s *Scope) begin(then func(context.Context) error) *task {
	if len(s.tasks) >= maxTasks {
		s.over = true
		s.err = fmt.Errorf("%w: %s has %d timers, tasks and watches; cancel those it no longer needs", ErrFull, s.node.path, maxTasks)
	}
	if s.over {
		return nil
	}
	if s.tasks == nil {
		s.tasks = make(map[*task]struct{})
	}
	t := &task{then: then}
	t.tag.task = t
	s.tasks[t] = struct{}{}
	return t
}

func (s *Scope) post(t *task) {
	s.node.box.post(&t.tag, s.ctx.Done())
	s.node.rouse()
}

// finish takes a task from the mailbox. One that was cancelled, or that belongs
// to an earlier life, is not in the set.
func (s *Scope) finish(t *task) {
	if _, live := s.tasks[t]; !live {
		return
	}
	if t.period > 0 {
		t.timer.Reset(t.period)
	} else {
		delete(s.tasks, t)
	}
	s.run(t.then)
}

func (t *task) abandon() {
	t.then = nil // the runtime keeps a stopped timer for a while, which must not pin the actor's state
	if t.timer != nil {
		t.timer.Stop()
		return
	}
	t.cancel()
	<-t.ended
}

// After runs f on the actor's turn once d has passed, unless the actor calls
// cancel first. An actor may have 131,072 timers, tasks and watches at a time;
// one more crashes it with ErrFull.
func (s *Scope) After(d time.Duration, f func(context.Context) error) (cancel func()) {
	return s.schedule(d, 0, f)
}

// Every is After, repeated. Each period starts when f does, so ticks never pile
// up behind a slow actor. Like time.NewTicker, it panics unless period is positive.
func (s *Scope) Every(period time.Duration, f func(context.Context) error) (cancel func()) {
	if period <= 0 {
		panic("actor: Every needs a positive period")
	}
	return s.schedule(period, period, f)
}

func (s *Scope) schedule(d, period time.Duration, f func(context.Context) error) (cancel func()) {
	t := s.begin(f)
	if t == nil {
		return func() {}
	}
	t.period = period
	t.timer = time.AfterFunc(d, func() { s.post(t) })
	return func() {
		t.timer.Stop()
		delete(s.tasks, t)
	}
}

// Go runs work off the actor's turn, then passes its result to then, on the
// actor's turn and in its place among the messages. work must not touch the
// actor's state; its panic crashes the actor. Calling cancel, or the end of the
// actor's life, cancels work's context and drops its result.
func Go[T any](s *Scope, work func(context.Context) (T, error), then func(context.Context, T, error) error) (cancel func()) {
	var (
		result    result[T]
		panicked  error
		cancelled bool
	)
	t := s.begin(func(ctx context.Context) error {
		if panicked != nil || cancelled {
			return panicked
		}
		return then(ctx, result.value, result.err)
	})
	if t == nil {
		return func() {}
	}
	var ctx context.Context
	ctx, t.cancel = context.WithCancel(s.ctx)
	t.ended = make(chan struct{})
	go func() {
		defer close(t.ended)
		defer s.post(t)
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
	return Go(s, func(ctx context.Context) (Ended, error) {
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
