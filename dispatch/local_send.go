package dispatch

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// localSend is a send from this process. It gets a job unless it joins a series.
type localSend struct {
	endpoint *endpoint
	lane     Lane
	localRequest
}

func (m *localSend) job() *job {
	return &job{endpoint: m.endpoint, lane: m.lane, local: &m.localRequest}
}

// send queues a send, which it builds in the zero value m.
func (s *Service) send(ctx context.Context, m *localSend, to *address, request any) *Error {
	e, err := s.resolve(to, codec.Send)
	if err != nil {
		return err
	}
	m.endpoint, m.lane = e, to.lane.known()
	m.key, m.headers, m.request = to.key, to.headers, request
	if _, permitted := chans.Poll(s.permits.ready[m.lane]); permitted {
		return s.usePermit(ctx, m)
	}
	return s.waitForRoom(ctx, m)
}

// usePermit needs no look at whether the service is shutting down, since a Shutdown
// waits for every permit that has been taken.
func (s *Service) usePermit(ctx context.Context, m *localSend) *Error {
	err := s.enter(ctx, m)
	if err != nil {
		s.permits.unused <- m.lane
		_ = s.ref.TrySend(event{}) // if the mailbox is full, the dispatcher wakes anyway
	}
	return err
}

// waitForRoom waits for a permit. A sender whose wait may be what holds the service
// up also asks the dispatcher to let it in without one, each time that the service has
// had long enough to stall.
func (s *Service) waitForRoom(ctx context.Context, m *localSend) *Error {
	_, limited := ctx.Deadline()
	from := s.ownTurn(ctx)
	draining := s.draining
	var stopping <-chan struct{} // the dispatcher waits for its handlers to end
	if from != nil && from.owner().dispatcher.alive.Err() == nil {
		draining, stopping = nil, from.owner().dispatcher.alive.Done()
	}
	mayDeadlock := from != nil || !limited
	for ask := from != nil; ; ask = true {
		if ask {
			verdict, err := s.askForRoom(ctx, &roomRequest{m.job(), from, !limited, make(chan roomVerdict, 1)}, stopping)
			if verdict != keepWaiting || err != nil {
				return err
			}
		}
		var stalled <-chan time.Time
		if mayDeadlock {
			stalled = time.After(stalledAfter)
		}
		select {
		case <-s.permits.ready[m.lane]:
			return s.usePermit(ctx, m)
		case <-stalled:
		case <-ctx.Done():
			return contextError(ctx, NotRun)
		case <-draining:
			return s.unavailable(NotRun)
		case <-stopping:
			return s.unavailable(NotRun)
		case <-s.Done():
			return s.unavailable(NotRun)
		}
	}
}

func (s *Service) askForRoom(ctx context.Context, r *roomRequest, stopping <-chan struct{}) (roomVerdict, *Error) {
	if err := s.enter(ctx, r); err != nil {
		return keepWaiting, err
	}
	var verdict roomVerdict
	select {
	case verdict = <-r.verdict:
	case <-ctx.Done():
		verdict = r.withdraw(keepWaiting)
	case <-stopping:
		verdict = r.withdraw(shuttingDown)
	}
	switch verdict {
	case deadlocked:
		return verdict, Errorf(Overloaded, NotRun, "%v: the service's own handlers have filled its queue, and %w", r.job.endpoint.sig, actor.ErrSelf)
	case shuttingDown:
		return verdict, s.unavailable(NotRun)
	}
	return verdict, nil
}

// withdraw returns the dispatcher's verdict if there is one. Otherwise it makes sure
// that none can follow.
func (r *roomRequest) withdraw(otherwise roomVerdict) roomVerdict {
	if chans.Offer(r.verdict, otherwise) {
		return otherwise
	}
	return <-r.verdict
}
