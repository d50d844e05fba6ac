package dispatch

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/codec"
)

// Job is a call that a service has been given. It completes exactly once.
type Job struct {
	// Fixed before the job is submitted.
	endpoint *Endpoint
	origin   *Origin
	local    *localCall      // nil for a job that came over a wire
	ctx      context.Context // nil for a send, which outlives its sender
	cancel   context.CancelFunc
	shared   *deadline
	pipe     *Pipe
	route    *codec.Route
	headers  map[string]string
	key      string
	id       uint64
	timeout  time.Duration
	// Cost is the transport's own: the bytes that it charged for the job.
	Cost    int
	attempt uint32
	kind    codec.Kind
	flags   codec.Flags
	asked   uint8 // the lane that the caller asked for
	lane    Lane

	body []byte // whoever holds the job owns it

	followed *followed // the handler sets it before it hands out a way to answer

	// The dispatcher owns these until the job completes.
	stage  stage
	alone  bool // it was recalled from a batch, and joins no other
	next   *Job
	flow   *flow
	worker *worker
	queued time.Duration // when
	reply  []byte
	err    *Error
}

type stage uint8

const (
	submitted stage = iota
	queued
	running
	kept
	completed
)

func (j *Job) oneWay() bool { return j.kind == codec.Send }

// expired reports whether the caller has given up.
func (j *Job) expired() bool { return j.ctx != nil && j.ctx.Err() != nil }

// Service returns the service that the job is for.
func (j *Job) Service() *Service { return j.endpoint.service }

// Pipe returns the service's end of the job's stream, or nil.
func (j *Job) Pipe() *Pipe { return j.pipe }

// Cancel ends the job's context. The job still completes.
func (j *Job) Cancel() {
	if j.cancel != nil {
		j.cancel()
	}
}

func (j *Job) info() Info {
	return Info{
		Method: j.endpoint.sig, Service: j.endpoint.service.spec.Name, Key: j.key, Headers: j.headers,
		Peer: j.origin.peer, Lane: j.lane, OneWay: j.oneWay(), ID: j.id, Attempt: int(j.attempt),
	}
}

func (j *Job) letter() Letter {
	if j.local != nil {
		return j.local.call.Letter()
	}
	return Letter{Method: j.endpoint.sig, Key: j.key, Request: j.body}
}

// answerLater completes a kept job. The dispatcher ignores all but the first.
func (j *Job) answerLater(r *result, err error) {
	if r.settle(err); j.followed != nil {
		j.followed.settle(answer{r.err})
	}
	j.worker.of.tell(event{kind: answered, job: j, result: r})
}

// result is what came of running a job.
type result struct {
	body    []byte // over a wire
	value   any    // in process
	err     *Error
	started bool
	took    time.Duration
}

func (r *result) settle(err error) {
	switch {
	case err == nil:
	case r.started:
		r.err = Flatten(err, Application, Failed)
	default:
		r.err = Flatten(err, Denied, NotRun)
	}
}

// jobContext is a job as its handler's context, which so costs no allocation. It
// passes Done and Value on to a standard context, so deriving from it is cheap.
type jobContext Job

func (c *jobContext) base() context.Context {
	if c.ctx == nil {
		return c.worker.life
	}
	return c.ctx
}

func (c *jobContext) Deadline() (time.Time, bool) { return c.base().Deadline() }
func (c *jobContext) Done() <-chan struct{}       { return c.base().Done() }
func (c *jobContext) Err() error                  { return c.base().Err() }

func (c *jobContext) Value(key any) any {
	switch key.(type) {
	case jobKey:
		return (*Job)(c)
	case outgoingKey:
		return nil
	}
	mark := c.worker.turn.Value(key)
	switch {
	case mark == nil:
		return c.base().Value(key)
	case c.worker.routes[c.endpoint.index].manner == answers:
		return mark
	}
	return nil // other handlers use their context off any turn, their caller's included
}

// Jobs is a queue of jobs, linked through the jobs themselves. The zero value is
// empty.
type Jobs struct {
	head, tail *Job
}

// Empty reports whether there is no job.
func (l *Jobs) Empty() bool { return l.head == nil }

// Push adds j at the back.
func (l *Jobs) Push(j *Job) {
	if l.head == nil {
		l.head = j
	} else {
		l.tail.next = j
	}
	l.tail = j
}

// Pop takes the job at the front, or returns nil.
func (l *Jobs) Pop() *Job {
	j := l.head
	if j != nil {
		if l.head, j.next = j.next, nil; l.head == nil {
			l.tail = nil
		}
	}
	return j
}

func (l *Jobs) pushFront(j *Job) {
	if j.next, l.head = l.head, j; j.next == nil {
		l.tail = j
	}
}

// unlink removes j, which follows before, or is first if before is nil.
func (l *Jobs) unlink(before, j *Job) {
	if before == nil {
		l.Pop()
		return
	}
	if before.next, j.next = j.next, nil; before.next == nil {
		l.tail = before
	}
}
