package dispatch

import (
	"errors"
	"fmt"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// This file holds what passes from one life of a dispatcher to the next, when the
// service's parent restarts it.

// takesEvents tells a restart, which keeps the mailbox open, from the end.
func (s *Service) takesEvents() bool {
	return !errors.Is(s.ref.TrySend(event{kind: submit}), actor.ErrStopped)
}

// bequeath leaves the waiting sends and the watches to the next life. If there
// is none, the event that it posts goes undelivered, and that settles them.
func (d *dispatcher) bequeath() {
	s := d.service
	var jobs Jobs
	for st := range d.staff.all {
		for lane := range st.queues {
			st.queues[lane].remove(func(*Job) bool { return true }, &jobs)
		}
	}
	for j := range d.kept {
		d.unkeep(j)
		jobs.Push(j)
	}
	s.bequest <- jobs
	time.AfterFunc(0, func() { s.post(event{kind: bequeathed, worker: &worker{of: d}}) }) // the mailbox may be full
}

func (s *Service) takeBequest() (jobs Jobs) {
	select {
	case jobs = <-s.bequest:
	default:
	}
	return jobs
}

// noteStuck remembers the actors that were abandoned while they owned state.
func (d *dispatcher) noteStuck() {
	s := d.service
	note := func(w *worker) {
		if s.style != pooled && len(w.last) == 0 {
			s.stuck = append(s.stuck, w)
		}
	}
	for w := range d.staff.workers {
		note(w)
	}
	for st := range d.staff.all {
		if st.hiring {
			note(st.recruit)
		}
	}
}

// checkStuck fails a restart that would give some state a second owner.
func (s *Service) checkStuck() error {
	for _, w := range s.stuck {
		if len(w.last) == 0 {
			return fmt.Errorf("dispatch: cannot restart while %s still runs; it should watch its context", w.ref.Path())
		}
	}
	s.stuck = nil
	return nil
}
