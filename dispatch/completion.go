package dispatch

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// completions is the way out for jobs, and holds those whose answer comes later.
type completions struct {
	dispatcher *dispatcher
	log        zerolog.Logger
	methods    []MethodStats        // by endpoint
	recent     []recentCalls        // by endpoint
	latest     time.Duration        // when a handler last returned from a job
	kept       map[*job]func() bool // each with what stops the watch on its caller
	repeats    repeats

	// What the next flush passes on.
	replies     replies
	letters     []any
	letterCause *Error
}

func (c *completions) init(d *dispatcher) {
	c.dispatcher, c.latest = d, d.now
	c.log = d.c.Log().Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Second})
	c.kept = make(map[*job]func() bool)
	c.repeats.init(d)
	c.recent = make([]recentCalls, len(d.service.endpoints))
	for _, e := range d.service.endpoints {
		c.methods = append(c.methods, MethodStats{Method: e.sig})
	}
}

// count notes that j's handler has returned from its method n times, each with r's times.
func (c *completions) count(j *job, r *result, n int) {
	c.latest = c.dispatcher.now
	m := &c.methods[j.endpoint.index]
	m.Calls += uint64(n)
	m.QueueTime += r.waited * time.Duration(n)
	m.RunTime += r.took * time.Duration(n)
	c.recent[j.endpoint.index].ran(c.latest, r.waited, r.took, uint64(n))
	j.handler.queue.returned += uint64(n)
}

// returned takes the result of a job whose handler has returned from it.
func (c *completions) returned(j *job, r *result) {
	c.count(j, r, 1)
	switch {
	case j.stage == completed: // it has been answered already
	case j.detached:
		c.keepAtGate(j)
	case j.oneWay():
		if r.err != nil && r.err.Outcome == Failed {
			c.log.Warn().Stringer("method", j.endpoint.sig).Err(r.err).Msg("a one-way call failed")
		}
		c.complete(j, r)
	case r.err == nil && j.route().mode != unary:
		c.keep(j)
	case r.err == nil && j.handler.gate != nil:
		c.keepAtGate(j)
	default:
		j.dropBody() // if it was never decoded
		r.err = c.dispatcher.shutdown.explain(r.err)
		c.complete(j, r)
	}
}

// refuse completes a job that no handler has.
func (c *completions) refuse(j *job, err *Error) {
	if !j.oneWay() {
		j.dropBody()
	}
	c.complete(j, &result{err: err})
}

// complete is the one way out for a job. Only its first use counts. A send that
// did not run, or may not have, becomes a dead letter here.
func (c *completions) complete(j *job, r *result) {
	switch j.stage {
	case completed:
		return
	case kept:
		c.release(j)
	}
	j.stage = completed
	if r.err != nil {
		c.countFailure(j, r.err)
	}
	switch {
	case j.oneWay():
		c.completeSend(j, r.err)
	case j.remote != nil && j.stream() == nil:
		c.dispatcher.replySizes.learn(j, r)
	}
	if remembered(j) {
		c.repeats.record(j, r)
	}
	c.replies.add(j, r)
}

func (c *completions) countFailure(j *job, err *Error) {
	if p, ok := err.Cause.(codecPanic); ok { //nolint:errorlint // flatten puts it there bare.
		c.log.Error().Stringer("method", j.endpoint.sig).Err(p).Msg("a body's marshal method panicked")
	}
	c.recent[j.endpoint.index].ended(c.dispatcher.now, err, j.stream() != nil)
	if m := &c.methods[j.endpoint.index]; err.Outcome == NotRun {
		m.Refused++
	} else {
		m.Failed++
	}
}

func (c *completions) completeSend(j *job, err *Error) {
	if err != nil && err.Outcome != Failed {
		if err != c.letterCause {
			c.flushLetters()
		}
		c.letters, c.letterCause = append(c.letters, j.letter()), err
	}
	if !j.inBatch {
		j.dropBody()
	}
	if j.local != nil {
		c.dispatcher.service.permits.issued[j.lane]--
	}
	c.dispatcher.service.gating.countSend(j, -1)
}

// isFirstAttempt reports whether j is to run. If not, it gets an earlier attempt's result.
func (c *completions) isFirstAttempt(j *job) bool { return !remembered(j) || c.repeats.admit(j) }

// keep holds a job whose answer comes later, for as long as its caller waits.
func (c *completions) keep(j *job) {
	s := c.dispatcher.service
	j.stage = kept
	if j.remote != nil {
		j.life.WatchDeadline()
	}
	c.kept[j] = context.AfterFunc(j.life.Context(), func() { s.post(&abandonment{job: j}) })
	if h := j.handler; h != nil && s.stateful {
		if h.kept == nil {
			h.kept = make(map[*job]struct{})
		}
		h.kept[j] = struct{}{}
	}
}

// keepAtGate holds a job that a gate will answer, whatever becomes of its handler.
func (c *completions) keepAtGate(j *job) {
	j.stage = kept
	c.kept[j] = func() bool { return true }
}

// release undoes keep.
func (c *completions) release(j *job) {
	if stopWatching := c.kept[j]; stopWatching != nil { // else an earlier life kept it
		stopWatching()
		delete(c.kept, j)
	}
	if h := j.handler; h != nil && h.kept != nil {
		delete(h.kept, j)
		if len(h.kept) == 0 {
			h.kept = nil
			c.dispatcher.handlers.idle.restart(h)
		}
	}
}

// abandon deals with a job whose caller has given up. One that still waits will
// never start, since its context has ended.
func (c *completions) abandon(m *abandonment) {
	outcome := Unknown
	switch m.job.stage {
	case queued:
		outcome = NotRun
	case kept:
		c.complete(m.job, &result{err: contextError(m.job.life.Context(), Unknown)})
	}
	chans.Offer(m.outcome, outcome)
}

func (c *completions) flush() {
	c.flushLetters()
	c.replies.flush(c.dispatcher.c)
}

func (c *completions) flushLetters() {
	if len(c.letters) > 0 {
		c.dispatcher.service.deadLetters(c.letterCause, c.letters...)
		c.letters = nil
	}
}
