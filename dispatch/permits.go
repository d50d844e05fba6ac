package dispatch

import (
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

const (
	// readyPermits is how many permits of a lane may be out at a time.
	readyPermits = 256
	// overflowFactor times Spec.Queue is how many sends may wait in a lane when the
	// service's own handlers add to a full queue. They cannot wait for room, since it
	// is they who make it.
	overflowFactor = 64
	// stalledAfter is how long a service must finish nothing to count as stalled.
	stalledAfter = time.Second
)

// sendPermits bounds the sends from this process. A sender takes a permit without
// asking, and the dispatcher issues another when the send has completed.
type sendPermits struct {
	// Fixed.
	limit  int
	ready  [lanes]chan struct{} // dispatcher to senders
	unused chan Lane            // senders to dispatcher; has room for all

	// Only the dispatcher, in any of its lives, touches these.
	out    [lanes]int // permits that are ready, or on their way back
	issued [lanes]int // those, and the sends that have not completed
}

func (p *sendPermits) init(limit int) {
	p.limit, p.unused = limit, make(chan Lane, lanes*readyPermits)
	for lane := range lanes {
		p.ready[lane] = make(chan struct{}, readyPermits)
	}
}

func (p *sendPermits) refill() {
	p.takeUnused()
	for lane := range lanes {
		for p.out[lane] < readyPermits && p.issued[lane] < p.limit {
			p.out[lane]++
			p.issued[lane]++
			p.ready[lane] <- struct{}{}
		}
	}
}

// withdraw takes back all permits that are not in use.
func (p *sendPermits) withdraw() {
	p.takeUnused()
	for lane := range Lane(lanes) {
		p.void(lane, chans.Drain(p.ready[lane]))
	}
}

func (p *sendPermits) takeUnused() {
	for lane, ok := chans.Poll(p.unused); ok; lane, ok = chans.Poll(p.unused) {
		p.void(lane, 1)
	}
}

func (p *sendPermits) void(lane Lane, count int) {
	p.out[lane] -= count
	p.issued[lane] -= count
}

func (p *sendPermits) anyIssued() bool { return p.issued != [lanes]int{} }

// roomRequest asks the dispatcher to admit a send that has no permit.
type roomRequest struct {
	job  *job
	from turn // nil unless one of the service's own handlers sends it
	// endless says that the sender would wait for ever. It may be a handler that has
	// not passed its context on.
	endless bool
	// verdict has room for one. The dispatcher's verdict and the sender's withdrawal
	// compete for it.
	verdict chan roomVerdict
}

type roomVerdict uint8

const (
	admitted roomVerdict = iota
	keepWaiting
	deadlocked
	shuttingDown
)

// issuePermits holds back, for a moment at most, while a quick batch of sends is about to
// end. If their senders ran ahead, the queue would only outgrow the processor's cache,
// and give the garbage collector more to mark.
func (a *admission) issuePermits() {
	d := a.dispatcher
	sending := d.service.permits.issued != d.service.permits.out
	if sending && d.now-a.refilled < recallAfter && d.batches.runningLocalSends() {
		return
	}
	a.refilled = d.now
	d.service.permits.refill()
}

func (a *admission) decide(r *roomRequest) {
	verdict := a.verdictOn(r)
	delivered := chans.Offer(r.verdict, verdict) // unless the sender has withdrawn
	if delivered && verdict == admitted {
		a.dispatcher.service.permits.issued[r.job.lane]++
		a.admit(r.job)
	}
}

func (a *admission) verdictOn(r *roomRequest) roomVerdict {
	d := a.dispatcher
	issued, limit := d.service.permits.issued[r.job.lane], d.service.permits.limit
	own := r.from != nil && r.from.owner().dispatcher == d
	holdsUpHandler := own && r.from.running()
	stalled := d.now-d.completions.latest >= stalledAfter
	switch {
	case d.shutdown.phase != serving && (!own || !r.from.unfinished()):
		return shuttingDown
	case issued < limit:
		return admitted
	case issued/overflowFactor < limit && (holdsUpHandler || r.endless && stalled):
		return admitted
	case holdsUpHandler && (stalled || d.scheduler.onlyHandlerOf(r.job, r.from.owner())):
		return deadlocked
	}
	return keepWaiting
}
