package dispatch

import (
	"context"
	"reflect"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Before a request from a connection starts, its handler reserves a part of the
// server's byte budget for the decoded request and for the reply. Sizes up to these
// are not worth the asking.
const (
	smallReply   = 8 << 10
	smallDecoded = 32 << 10
)

// hugeReply is the size above which a call reserves twice its reply: the handler's value
// and its encoding exist at the same time.
const hugeReply = 1 << 20

// memoryOf returns what to reserve for a reply of size bytes.
func memoryOf(size int) int {
	if size > hugeReply {
		return 2 * min(size, 1<<29)
	}
	return size
}

// Until a method has replied once, nobody knows how much to reserve. So only a few
// trial calls run at once, but not for long, since they may be long polls. Nothing
// tells those from slow calls with large replies, which a shorter trial would all let run.
const (
	trialCalls = 16
	trialTime  = 500 * time.Millisecond
	// unknownSize is what a job expects of a method that is on trial.
	unknownSize = -1
)

// replySize is what one method has lately returned.
type replySize struct {
	// Handlers use these. Both are nil until the method's first trial.
	trials chan struct{} // a token for each trial call that runs
	learnt chan struct{} // closed when the trials end, once first is set
	first  int

	// Only the dispatcher touches these.
	known  bool
	recent int // a maximum that decays
}

// replySizes has a replySize for each method.
type replySizes struct {
	dispatcher *dispatcher
	methods    []replySize
}

func (rs *replySizes) init(d *dispatcher) {
	rs.dispatcher = d
	rs.methods = make([]replySize, d.service.methods)
	for i := range rs.methods {
		response := d.service.endpoints[i].sig.Response
		rs.methods[i].known = response.Size() <= smallReply && fixedSize(response)
	}
}

// fixedSize reports whether a type's values refer to no other memory.
func fixedSize(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return fixedSize(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !fixedSize(field.Type) {
				return false
			}
		}
		return true
	}
	return t.Kind() <= reflect.Complex128
}

// expect returns how much to reserve for the reply of a job that a handler is being
// given. An actor must never wait for what its own kept replies hold, so they get none.
func (rs *replySizes) expect(j *job) int32 {
	if j.remote == nil || j.oneWay() || j.stream() != nil {
		return 0
	}
	m := &rs.methods[j.endpoint.index]
	switch mode := j.route().mode; {
	case mode == deferred && rs.dispatcher.service.stateful:
		return 0
	case m.known || mode == deferred:
		return int32(m.recent)
	case m.trials == nil:
		m.trials, m.learnt = make(chan struct{}, trialCalls), make(chan struct{})
		rs.dispatcher.newAlarm(m.endTrials).Set(trialTime)
	}
	return unknownSize
}

// learn takes the result of a call from a connection.
func (rs *replySizes) learn(j *job, r *result) {
	m := &rs.methods[j.endpoint.index]
	if r.err == nil {
		m.recent = min(max(len(r.body), m.recent-m.recent/32), 1<<30)
		m.endTrials()
	}
	j.remote.NextReply = max(memoryOf(m.recent), 1)
	if r.reserved > 0 {
		j.remote.Reserved = int(r.reserved)
	}
	if r.trial {
		chans.Poll(m.trials)
	}
}

func (m *replySize) endTrials() {
	if !m.known && m.learnt != nil {
		m.first = m.recent
		close(m.learnt)
	}
	m.known = true
}

// reserve is the handler's. It waits until there is memory for a job from a
// connection, or returns why the job cannot start.
func (j *job) reserve(r *result) *Error {
	if j.remote == nil || j.remote.Reserved > 0 {
		return nil
	}
	ctx := (*jobContext)(j)
	reply, trial := j.awaitReplySize(ctx)
	r.trial = trial
	decoded := j.endpoint.sig.decodedSize(j.remote.Body)
	if !j.oneWay() { // the decoded request takes the place of its body, which is counted already
		decoded = max(decoded-len(j.remote.Body), 0)
	}
	var err error
	if reply > smallReply || decoded > smallDecoded {
		err = j.remote.Reserve(ctx.base(), decoded, memoryOf(reply))
	}
	switch {
	case (err != nil || j.expectedReply == unknownSize) && ctx.Err() != nil:
		return contextError(ctx, NotRun)
	case err != nil:
		return Errorf(Unavailable, NotRun, "%v got no memory from its server: %w", j.endpoint.sig, err)
	}
	return nil
}

// awaitReplySize returns how much to reserve for the job's reply.
func (j *job) awaitReplySize(ctx context.Context) (size int, trial bool) {
	if j.expectedReply != unknownSize {
		return int(j.expectedReply), false
	}
	return j.handler.dispatcher.replySizes.methods[j.endpoint.index].await(ctx.Done())
}

// await waits until the size is known, or the call may run as a trial, or giveUp is closed.
func (m *replySize) await(giveUp <-chan struct{}) (size int, trial bool) {
	select {
	case m.trials <- struct{}{}:
		trial = true
	case <-m.learnt:
	case <-giveUp:
	}
	if chans.IsClosed(m.learnt) {
		size = m.first
	}
	return size, trial
}
