package dispatch

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
)

// single schedules a service actor. That has one queue and one handler, which its
// supervisor restarts after a crash. When it ends for good, so does the service.
type single struct {
	dispatcher *dispatcher
	queue      workQueue
	unwatch    func()
}

func (s *single) findQueue(Lane, string) *workQueue  { return &s.queue }
func (s *single) queueFor(*job) (*workQueue, *Error) { return &s.queue, nil }
func (s *single) spare(q *workQueue) int             { return len(q.idle) }
func (s *single) onlyHandlerOf(*job, *handler) bool  { return true }
func (s *single) adjust(*workQueue)                  {}
func (s *single) idleTooLong(*handler)               {}

// start waits for the first init, whose error Spawn returns.
func (s *single) start() error {
	s.queue.handlers = 1
	return s.spawn(true)
}

func (s *single) spawn(waitForInit bool) error {
	d := s.dispatcher
	spec := d.handlers.spec("handler#", actor.Transient)
	ref, err := actor.Loop(d.c, spec, func(c *actor.Context[order]) (func(context.Context) error, error) {
		h := newHandler(d, &s.queue, c)
		for _, stale := c.TryNext(); stale; _, stale = c.TryNext() {
			// An earlier life's orders would pass for work, and a crash go unpaced.
		}
		if waitForInit {
			return h.run, h.build()
		}
		return h.run, nil
	})
	if err == nil {
		s.unwatch = d.c.Watch(ref, func(context.Context, actor.Ended) error { return actor.Done })
	}
	return err
}

// handlerDown replaces an actor that has ended only to be given fresh state.
func (s *single) handlerDown(h *handler, _ handlerState) {
	if h.outdated {
		s.unwatch()
		_ = s.spawn(false) // it fails only if the service is stopping
	}
}
