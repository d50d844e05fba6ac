package dispatch

import (
	"slices"
	"time"
)

// A series is sends from this process that come in a row, find their handler free, and
// differ only in their request. They share the job of the first, and are timed and counted
// together. A series ends at the first send that fails, or at a recall, and the rest get
// jobs of their own. Each send has its own context, since that may outlive it.

// instant is the run time up to which a send costs less than a job of its own would.
const instant = time.Microsecond

// extendSeries adds m to the batch that is being filled, if that holds only sends like it.
func (bs *batches) extendSeries(m *localSend) bool {
	q := bs.dispatcher.scheduler.findQueue(m.lane, m.key)
	if q == nil || q.filling == nil || q.jobs > 0 || bs.costs[m.endpoint.index] > instant {
		return false
	}
	b := q.filling.batch
	if b.size > 1 || !b.jobs[0].canStandFor(m) {
		return false
	}
	b.series = append(b.series, m.request)
	if b.size+len(b.series) == batchJobs {
		bs.begin(q)
	}
	return true
}

func (j *job) canStandFor(m *localSend) bool {
	return j.local != nil && j.oneWay() && j.endpoint == m.endpoint && j.lane == m.lane &&
		j.local.key == m.key && j.local.headers == nil && m.headers == nil
}

// runSeries follows the first run of j, and leaves in r the result of the last.
func (h *handler) runSeries(b *batch, j *job, r *result) {
	turns := make([]seriesTurn, len(b.series))
	for i := range turns {
		if r.err != nil || !h.mayContinue() {
			return
		}
		if claimed := b.claim(); !claimed {
			return
		}
		b.repeats++
		r.started = false
		turns[i] = seriesTurn{(*jobContext)(j), b.repeats}
		j.invoke(&turns[i], r)
	}
}

// requestInHand is the handler's. It returns a pointer to the request of a job from this process.
func (j *job) requestInHand() any {
	if j.oneWay() && j.handler.batch.repeats > 0 {
		b := j.handler.batch
		return b.series[b.repeats-1]
	}
	return j.local.request
}

// settleSeries makes a series that its handler has left into a batch of one job.
func (bs *batches) settleSeries(h *handler) {
	b := h.batch
	if _, whole := bs.recallable[h]; whole {
		last := &b.results[0]
		last.took /= time.Duration(b.repeats + 1)
		bs.endSeries(h, b.repeats, last)
	}
	if j := b.jobs[0]; b.started == 0 { // j must not go back to the queue: it may be the context of earlier sends
		j.inBatch = false
		b.jobs[0] = j.sendLike(j.local.request)
	}
}

// endSeries counts the first sends, which have succeeded with the times of r. The job
// stands for the next from now on, and the rest go back to the queue.
func (bs *batches) endSeries(h *handler, succeeded int, r *result) {
	d, b := bs.dispatcher, h.batch
	j := b.jobs[0]
	for _, request := range slices.Backward(b.series[succeeded:]) {
		bs.putBackJob(h.queue, j.sendLike(request))
	}
	if succeeded > 0 {
		j.local.request = b.series[succeeded-1]
		d.completions.count(j, r, succeeded)
		d.service.permits.issued[j.lane] -= succeeded
	}
}

// sendLike returns a job of its own for a send of j's series.
func (j *job) sendLike(request any) *job {
	local := &localRequest{key: j.local.key, request: request}
	return &job{endpoint: j.endpoint, lane: j.lane, local: local, admitted: j.admitted}
}
