package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/loop"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// outcomeWait is how long a caller who has given up waits to hear whether its call started.
const outcomeWait = 250 * time.Millisecond

// localCall is a call from this process, or the opening of a stream.
type localCall struct {
	job     job
	request localRequest
	life    transport.Lifetime

	// Fixed.
	caller context.Context
	waiter *waiter
	stream *transport.StreamEnd // the caller's end
	from   turn                 // nil unless one of the service's own handlers makes the call
	// sharesCancellation says that the caller's context is that of the turn, and has
	// not been detached from it for use on another goroutine.
	sharesCancellation bool

	// The dispatcher sets these before it signals answered.
	value any
	err   *Error
}

// call runs a call, which it builds in the zero value c, and leaves the response in c.value.
func (s *Service) call(ctx context.Context, c *localCall, to *address, request any) *Error {
	if err := s.prepareCall(ctx, c, to, codec.Call, request); err != nil {
		return err
	}
	deadline, limited := ctx.Deadline()
	c.waiter = s.takeWaiter()
	if !limited {
		deadline = c.waiter.clock.Now().Add(DefaultTimeout)
		c.waiter.remindWithin(DefaultTimeout)
	}
	c.caller = ctx
	c.life.Begin(ctx, deadline)
	return s.await(ctx, c)
}

// open opens a stream. Each attempt has its own two ends, so that one which fails leaves nothing behind.
func (s *Service) open(ctx context.Context, call *Call, to *address, request any) *Error {
	c := &localCall{caller: call.stream.Context(), waiter: newWaiter()}
	if err := s.prepareCall(ctx, c, to, codec.Open, request); err != nil {
		return err
	}
	if taken := s.streams.Take(); !taken {
		return Errorf(Overloaded, NotRun, "%v: the service has %d streams open in this process; end some, or raise Spec.Streams", c.job.endpoint.sig, s.spec.Streams)
	}
	c.life.BeginWithin(c.caller)
	c.stream = transport.NewStreamEnd(c.caller, true)
	c.life.Stream = transport.NewServiceEnd(c.life.Context(), c.job.endpoint.Duplex())
	transport.Join(c.stream, c.life.Stream, s.overdraft, func() { c.waiter.signals <- opened })
	if err := s.await(ctx, c); err != nil {
		c.stream.End(err)
		s.streams.Free()
		return err
	}
	s.streams.FreeAfter(c.stream)
	call.stream.End(nil)
	call.stream = c.stream
	return nil
}

func (s *Service) prepareCall(ctx context.Context, c *localCall, to *address, kind codec.Kind, request any) *Error {
	e, err := s.resolve(to, kind)
	if err != nil {
		return err
	}
	c.request = localRequest{to.key, to.headers, request, c}
	c.job.endpoint, c.job.lane, c.job.local, c.job.life = e, to.lane.known(), &c.request, &c.life
	c.from = s.ownTurn(ctx)
	if c.from == nil && s.closed() {
		return s.unavailable(NotRun)
	}
	c.sharesCancellation = c.from != nil && ctx.Done() == c.from.Done()
	return nil
}

// await submits a call, and waits for its answer or the opening of its stream.
func (s *Service) await(ctx context.Context, c *localCall) *Error {
	if err := s.submit(ctx, c); err != nil {
		c.life.End()
		c.waiter.stop()
		return err
	}
	for {
		switch c.waiter.wait(ctx) {
		case opened:
			return nil
		case answered:
			if c.stream == nil {
				s.keepWaiter(c.waiter)
			}
			return c.result(ctx)
		case reminder:
			if left := time.Until(c.life.Deadline()); left > 0 {
				c.waiter.remindWithin(left)
				continue
			}
			c.life.Expire()
			return s.giveUp(c.life.Context(), c)
		case callerGone:
			c.endWith(ctx)
			return s.giveUp(ctx, c)
		}
	}
}

// submit waits for room in the mailbox only until the call's deadline.
func (s *Service) submit(ctx context.Context, c *localCall) *Error {
	if s.ref.TrySend(event{is: &c.job}) == nil {
		return nil
	}
	if deadline := c.life.Deadline(); !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	return s.enter(ctx, &c.job)
}

// giveUp asks the dispatcher whether the job has started. If the dispatcher is
// going down, and so may be waiting for a stuck handler, that stays unknown.
func (s *Service) giveUp(ended context.Context, c *localCall) *Error {
	defer c.waiter.stop()
	answer, outcome := make(chan Outcome, 1), Unknown
	patience, cancel := context.WithTimeout(context.Background(), outcomeWait)
	defer cancel()
	if s.enter(patience, &abandonment{&c.job, answer}) == nil {
		select {
		case outcome = <-answer:
		case <-patience.Done():
		}
	}
	if c.waiter.wasAnswered() {
		return c.result(ended)
	}
	return contextError(ended, outcome)
}

// result returns the answer's error. If that is the caller's own cancellation, ctx knows its cause.
func (c *localCall) result(ctx context.Context) *Error {
	if c.err != nil && c.err.Code == Canceled && ctx.Err() != nil {
		return contextError(ctx, c.err.Outcome)
	}
	return c.err
}

// endWith ends the handler's context in the way that ctx has ended.
func (c *localCall) endWith(ctx context.Context) {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		c.life.Expire()
	}
	c.life.Cancel(context.Cause(ctx))
}

// complete gives the caller its answer.
func (c *localCall) complete(r *result) {
	c.value, c.err = r.value, r.err
	if c.stream != nil {
		c.stream.End(r.err.orNil())
	}
	c.life.End()
	c.waiter.signals <- answered
}

// waiter is where a caller in this process waits. Waiters are used again, and their
// timer runs on from call to call, so that the default timeout costs a call nothing.
type waiter struct {
	signals   chan signal // has room for all that one call can get
	clock     loop.Clock
	timer     *time.Timer
	reminding bool // the timer is set, or its reminder has yet to be taken
}

type signal uint8

const (
	answered signal = iota
	opened
	reminder // it is time to look at the deadline
	callerGone
)

// spareWaiters is how many waiters a service keeps.
const spareWaiters = 256

func newWaiter() *waiter { return &waiter{signals: make(chan signal, 4)} }

func (s *Service) takeWaiter() *waiter {
	if w, ok := chans.Poll(s.waiters); ok {
		return w
	}
	return newWaiter()
}

// keepWaiter takes a waiter whose call has been answered, so that no signal can come late.
func (s *Service) keepWaiter(w *waiter) {
	if !chans.Offer(s.waiters, w) {
		w.stop()
	}
}

// remindWithin has a reminder come after d at the latest. One that is already due
// comes sooner, since no earlier call had a later default deadline.
func (w *waiter) remindWithin(d time.Duration) {
	switch {
	case w.reminding:
	case w.timer == nil:
		w.timer = time.AfterFunc(d, func() { w.signals <- reminder })
	default:
		w.timer.Reset(d)
	}
	w.reminding = true
}

func (w *waiter) wait(ctx context.Context) (s signal) {
	if done := ctx.Done(); done == nil {
		s = <-w.signals
	} else {
		select {
		case s = <-w.signals:
		case <-done:
			return callerGone
		}
	}
	w.reminding = w.reminding && s != reminder
	return s
}

// wasAnswered reports whether the answer is the first news of the call that has come.
func (w *waiter) wasAnswered() bool {
	s, ok := chans.Poll(w.signals)
	if ok && s == reminder {
		s, ok = chans.Poll(w.signals)
	}
	return ok && s == answered
}

func (w *waiter) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}
