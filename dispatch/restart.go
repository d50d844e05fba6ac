package dispatch

import (
	"errors"
	"fmt"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// This file holds what passes from one life of a dispatcher to the next, when the
// service's parent restarts it.

// takesEvents tells a restart, which keeps the mailbox open, from the end.
func (s *Service) takesEvents() bool { return !errors.Is(s.ref.TrySend(event{}), actor.ErrStopped) }

// leaveCarryOver leaves the waiting sends and the watches to the next life. If there
// is none, the event that it posts goes undelivered, and that settles them.
func (d *dispatcher) leaveCarryOver() {
	s := d.service
	jobs := d.backlog.removeAll(everyJob)
	for j := range d.completions.kept {
		d.completions.release(j)
		jobs = append(jobs, j)
	}
	s.carryOver <- jobs
	time.AfterFunc(0, func() { s.post(carriedOver{s}) }) // the mailbox may be full
}

func (d *dispatcher) takeCarryOver() {
	jobs, _ := chans.Poll(d.service.carryOver)
	for _, j := range jobs {
		if j.stage == kept {
			d.completions.keep(j)
		} else {
			d.admission.admit(j)
		}
	}
}

// checkStuck fails a restart that would give some state a second owner.
func (s *Service) checkStuck() error {
	for _, h := range s.stuck {
		if !chans.IsClosed(h.ended) {
			return fmt.Errorf("dispatch: cannot restart while %s still runs; it should watch its context", h.c.Path())
		}
	}
	s.stuck = nil
	return nil
}
