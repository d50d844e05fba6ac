package dispatch

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/dispatch/internal/fairqueue"
	"github.com/stagecoach/stagecoach/internal/gate"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// job is a call, a send or a stream that a service has been given. It completes
// exactly once.
type job struct {
	// Fixed before the job is admitted. It has either remote or local.
	endpoint *endpoint
	remote   *transport.Request
	local    *localRequest
	life     *transport.Lifetime // nil for a send, which outlives its sender
	lane     Lane

	// The dispatcher owns these. The handler reads them while it has the job.
	stage         stage
	inBatch       bool  // a handler has it, and its function has not been seen to return
	alone         bool  // it was recalled from a batch, and joins no other
	expectedReply int32 // bytes to reserve, or unknownSize
	admitted      time.Duration
	flow          *fairqueue.Flow[*job] // nil if it has not waited in a queue
	handler       *handler

	// The handler sets these before it hands out a way to answer.
	followed *followed
	divert   func(gate.Answer) // takes later answers in the dispatcher's place
	detached bool              // a gate has passed it on, and answers for it
}

type stage uint8

const (
	submitted stage = iota
	queued
	running
	kept // its handler has returned, and the answer comes later
	completed
)

func (j *job) oneWay() bool { return j.life == nil }

func (j *job) key() string {
	if j.remote != nil {
		return j.remote.Key
	}
	return j.local.key
}

// caller returns who sent the job. All of this process counts as one caller, but a
// pool's own handlers count as another, so that their calls pass those that a limit holds.
func (j *job) caller() fairqueue.Caller {
	if j.remote == nil && !j.oneWay() && j.local.call.from != nil && !j.endpoint.service.stateful {
		return fairqueue.Caller{Client: "own handlers"}
	}
	if j.remote == nil {
		return fairqueue.Caller{}
	}
	return fairqueue.Caller{Identity: j.remote.Session.Identity, Client: j.remote.Session.Client}
}

// abandoned reports whether the caller has given up by now.
func (j *job) abandoned(now time.Duration) bool {
	switch {
	case j.oneWay():
		return false
	case j.stream() != nil && j.life.Context().Err() != nil: // a stream always has a context
		return true
	case j.remote != nil && j.remote.Canceled():
		return true
	case j.local != nil && j.local.call.caller.Err() != nil:
		j.local.call.endWith(j.local.call.caller) // the caller does so too, but may not have woken yet
		return true
	}
	return j.life.Expired(j.endpoint.service.epoch.Add(now))
}

// timeLeft returns the time from now to the deadline, if there is one.
func (j *job) timeLeft(now time.Duration) (time.Duration, bool) {
	if j.oneWay() || j.life.Deadline().IsZero() {
		return 0, false
	}
	return j.life.Deadline().Sub(j.endpoint.service.epoch) - now, true
}

func (j *job) cancel() {
	if !j.oneWay() {
		j.life.Cancel(nil)
	}
}

func (j *job) stream() *transport.StreamEnd {
	if j.oneWay() {
		return nil
	}
	return j.life.Stream
}

// route returns the route of the handler that has the job.
func (j *job) route() *Route { return &j.handler.routes[j.endpoint.index] }

func (j *job) info() Info {
	s := j.endpoint.service
	info := Info{
		Method: j.endpoint.sig, Service: s.spec.Name, Key: j.key(), Lane: j.lane, OneWay: j.oneWay(),
		Received: s.epoch.Add(j.admitted),
	}
	if r := j.remote; r != nil {
		info.Headers, info.Peer, info.ID, info.Attempt = r.Headers, r.Session.Peer.(Peer), r.ID, int(r.Attempt)
		info.Client = r.Session.Client
	} else {
		info.Headers, info.Peer = j.local.headers, Peer{Local: true}
	}
	return s.described(info)
}

func (j *job) letter() Letter {
	if j.remote != nil {
		return Letter{Method: j.endpoint.sig, Key: j.key(), Request: j.remote.Body}
	}
	return Letter{Method: j.endpoint.sig, Key: j.key(), Request: j.local.request}
}

// dropBody frees the encoded request, since the job's neighbours in memory may
// outlive it. Only whoever has the job may call it.
func (j *job) dropBody() {
	if j.remote != nil {
		j.remote.Body = nil
	}
}

// answerLater completes a kept job. The dispatcher ignores all but the first answer.
func (j *job) answerLater(r *result, err error) {
	r.settle(err)
	if j.followed != nil {
		j.followed.settle(answer{r.err})
	}
	if j.divert != nil {
		j.divert(r.answer())
		return
	}
	j.handler.tell(&laterAnswer{j, r})
}

// result is what came of running a job.
type result struct {
	body     []byte // over a connection
	value    any    // in process
	err      *Error
	started  bool  // the method's own function was called
	trial    bool  // it ran before the size of its method's replies was known
	reserved int32 // of its server's budget, for a job that a gate has passed on
	waited   time.Duration
	took     time.Duration
}

func (r *result) settle(err error) {
	switch {
	case err == nil:
	case r.started:
		r.err = flatten(err, Application, Failed)
	default:
		r.err = flatten(err, Denied, NotRun)
	}
}

// jobContext is a job as its handler's context, which so costs no allocation. It
// passes Done and Value on to a standard context, so deriving from it is cheap.
type jobContext job

type jobKey struct{}

func jobOf(ctx context.Context) *job {
	j, _ := ctx.Value(jobKey{}).(*job)
	return j
}

func (c *jobContext) base() context.Context {
	if c.life == nil {
		return c.handler.life
	}
	return c.life.Context()
}

func (c *jobContext) Deadline() (time.Time, bool) {
	if c.life == nil || c.life.Stream != nil {
		return c.base().Deadline()
	}
	return c.life.Deadline(), !c.life.Deadline().IsZero()
}

func (c *jobContext) Done() <-chan struct{} { return c.base().Done() }
func (c *jobContext) Err() error            { return c.base().Err() }

func (c *jobContext) Value(key any) any {
	switch key.(type) {
	case jobKey:
		return (*job)(c)
	case turnKey:
		return c
	case outgoingKey:
		return nil
	}
	mark := c.handler.actorTurn.Value(key)
	switch {
	case mark == nil:
		return c.base().Value(key)
	case (*job)(c).route().mode == unary:
		return mark
	}
	return nil // other handlers use their context off any turn, their caller's included
}
