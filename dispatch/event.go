package dispatch

import (
	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// event is a message to a dispatcher. It holds a *localSend or a *job from this process,
// transport.Requests from a connection, a *roomRequest, or one of the types below.
type event struct {
	is   any
	from *handler // of a report, a pendingWork or a laterAnswer
}

// report is what a handler says of itself.
type report uint8

const (
	handlerUp      report = iota // its init has returned
	batchDone                    // it has run all of its batch that it is going to
	retireDeclined               // it has a timer or a task pending
	handlerDown                  // its life has ended, clean-up and all
)

// pendingWork is what a handler waits for between jobs. It says so when that changes.
type pendingWork uint8

const (
	nothingPending pendingWork = iota
	ownPending                 // a timer or a task, which keeps it from retiring
	jobsPending                // a task that a job led to, which also holds up a Shutdown
)

type (
	// laterAnswer completes a kept job.
	laterAnswer struct {
		job    *job
		result *result
	}
	// abandonment says that a job's caller has given up.
	abandonment struct {
		job     *job
		outcome chan<- Outcome // has room for one; nil if the caller does not wait to hear
	}
	// statsRequest asks for the service's figures.
	statsRequest struct{ reply actor.Reply[Stats] }
	// carriedOver follows the jobs that a dispatcher has left for its next life.
	carriedOver struct{ service *Service }
	// shutdownCheck follows all that was in the mailbox when a Shutdown seemed done.
	shutdownCheck struct{}
)

// Undelivered settles an event that came too late for the service.
func (e event) Undelivered() []any {
	switch m := e.is.(type) {
	case *localSend:
		m.endpoint.service.refuseLate([]*job{m.job()})
	case *job:
		m.endpoint.service.refuseLate([]*job{m})
	case transport.Requests:
		refuseLateRequests(m)
	case carriedOver:
		jobs, _ := chans.Poll(m.service.carryOver)
		m.service.refuseLate(jobs)
	case *abandonment:
		chans.Offer(m.outcome, Unknown)
	case *roomRequest:
		chans.Offer(m.verdict, shuttingDown)
	}
	return nil
}

func refuseLateRequests(requests transport.Requests) {
	var jobs []*job
	for r := requests.Pop(); r != nil; r = requests.Pop() {
		if r.Notice == 0 {
			jobs = append(jobs, jobFor(r))
		}
	}
	if len(jobs) > 0 {
		jobs[0].endpoint.service.refuseLate(jobs)
	}
}

// refuseLate completes jobs for a service that has ended.
func (s *Service) refuseLate(jobs []*job) {
	refusal := &result{err: s.unavailable(NotRun)}
	var letters []any
	for _, j := range jobs {
		if j.oneWay() {
			letters = append(letters, j.letter())
		}
	}
	s.deadLetters(refusal.err, letters...)
	var replies replies
	for _, j := range jobs {
		if j.stage == kept { // a watch, and this is the end that it waits for
			replies.add(j, new(result))
		} else {
			replies.add(j, refusal)
		}
	}
	replies.remote.deliver()
}
