package dispatch

import (
	"context"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// verdictWait is how long a caller who has given up waits to hear whether its
// call started.
const verdictWait = 250 * time.Millisecond

// localCall is a job from this process, with its caller's side.
type localCall struct {
	job     Job
	call    *Call
	verdict chan localVerdict // dispatcher to caller; holds the one that is sent
	opened  chan struct{}     // handler to caller, for a stream
}

type localVerdict struct {
	value any
	err   *Error
}

// Do implements Target. Nothing is encoded.
func (s *Service) Do(ctx context.Context, call *Call) error {
	if err := s.do(ctx, call); err != nil {
		return err
	}
	return nil
}

func (s *Service) do(ctx context.Context, call *Call) *Error {
	e, err := s.find(call)
	if err != nil {
		return err
	}
	l := &localCall{call: call}
	j := &l.job
	j.endpoint, j.origin, j.local, j.kind = e, s.inside, l, call.kind()
	j.key, j.headers, j.lane = call.Key, call.Headers, call.Lane.known()
	if call.OneWay {
		return s.send(ctx, j)
	}
	if s.onTurn(ctx, call.Key) {
		return Errorf(Invalid, NotRun, "%v: %w", call.Method, actor.ErrSelf)
	}

	l.verdict = make(chan localVerdict, 1)
	life := ctx
	if call.Pipe != nil {
		life = call.Pipe.ctx
	}
	if deadline, ok := life.Deadline(); ok {
		j.timeout = time.Until(deadline)
	}
	j.ctx, j.cancel = context.WithCancel(life)
	if call.Pipe != nil {
		l.opened = make(chan struct{}, 1)
		j.pipe = call.Pipe.join(j.ctx, e.sig.Shape == TwoWay, l.opened)
	}
	if err := s.enter(ctx, j); err != nil {
		j.cancel()
		return err
	}
	return s.await(ctx, l)
}

// enter gives j to the dispatcher, whose mailbox may be full during a restart.
func (s *Service) enter(ctx context.Context, j *Job) *Error {
	switch {
	case s.ref.Send(ctx, event{kind: submit, jobs: Jobs{j, j}}) == nil:
		return nil
	case ctx.Err() != nil:
		return ContextError(ctx, NotRun)
	}
	return s.unavailable(NotRun)
}

func (s *Service) find(call *Call) (*Endpoint, *Error) {
	e, err := s.table.Find(call.Method.Route(call.Service))
	switch {
	case err != nil:
		return nil, err
	case !sameTypes(e.sig, call.Method):
		return nil, Errorf(Invalid, NotRun, "%v is a %s from %v to %v here, and the caller declares it otherwise",
			e.sig, e.sig.Shape, e.sig.Request, e.sig.Response)
	}
	return e, e.Check(call.kind(), call.Key)
}

// onTurn reports whether ctx is that of the very actor that the call needs.
func (s *Service) onTurn(ctx context.Context, key string) bool {
	if s.style == pooled {
		return false
	}
	if j, ok := ctx.Value(jobKey{}).(*Job); ok && j.endpoint.service != s { // another system may have the same paths
		return false
	}
	name, below := strings.CutPrefix(actor.PathOf(ctx), s.Path())
	if !below || name == "" {
		return false
	}
	number, same := strings.CutPrefix(name[1:], s.handlerName(key))
	return name[0] == '/' && same && strings.Trim(number, "0123456789") == ""
}

func (s *Service) await(ctx context.Context, l *localCall) *Error {
	var v localVerdict
	select {
	case v = <-l.verdict:
	case <-l.opened:
		return nil
	case <-ctx.Done():
		l.job.cancel()
		v = l.giveUp(ctx, s)
	}
	if v.err == nil {
		l.call.payload.respond(v.value)
	}
	return v.err
}

// giveUp asks the dispatcher whether the job has started. If the dispatcher is
// going down, and so may be waiting for a stuck handler, that stays unknown.
func (l *localCall) giveUp(ctx context.Context, s *Service) localVerdict {
	answer := make(chan Outcome, 1)
	outcome := Unknown
	patience, cancel := context.WithTimeout(context.Background(), verdictWait)
	defer cancel()
	if s.ref.Send(patience, event{kind: abandoned, job: &l.job, outcome: answer}) == nil {
		select {
		case outcome = <-answer:
		case <-patience.Done():
		}
	}
	select {
	case v := <-l.verdict:
		if v.err == nil || v.err.Code != Canceled {
			return v
		}
		outcome = v.err.Outcome // the cancellation is ours; ctx knows its cause
	default:
	}
	return localVerdict{err: ContextError(ctx, outcome)}
}

// deliver completes the job.
func (l *localCall) deliver(value any, err *Error) {
	if l.job.oneWay() {
		<-l.job.endpoint.service.room[l.job.lane]
		return
	}
	if p := l.job.pipe; p != nil && (!offer(p.begun, struct{}{}) || err == nil) {
		p.peer.End(err)
		err = nil
	}
	l.job.cancel()
	l.verdict <- localVerdict{value, err}
}

// send takes its token before it looks at draining, and the dispatcher closes
// draining before it counts tokens, so a graceful end misses no send.
func (s *Service) send(ctx context.Context, j *Job) *Error {
	room := s.room[j.lane]
	select {
	case room <- struct{}{}:
	default:
		if s.onTurn(ctx, j.key) {
			return Errorf(Overloaded, NotRun, "%v: the queue is full, and %w", j.endpoint.sig, actor.ErrSelf)
		}
		select {
		case room <- struct{}{}:
		case <-s.draining:
			return s.unavailable(NotRun)
		case <-s.Done():
			return s.unavailable(NotRun)
		case <-ctx.Done():
			return ContextError(ctx, NotRun)
		}
	}
	if isClosed(s.draining) {
		<-room
		return s.unavailable(NotRun)
	}
	err := s.enter(ctx, j)
	if err != nil {
		<-room
	}
	return err
}
