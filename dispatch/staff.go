package dispatch

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// This file holds the dispatcher's dealings with its handlers.

// maxBarren is how many lives of a key may end before they take a job, until
// that counts as a failed start.
const maxBarren = 100

// station is a set of queues and the handlers that serve them: one lane of a
// pool, a service actor, or one key.
type station struct {
	key     string
	queues  [lanes]queue
	lane    Lane          // the one served last
	idle    []*worker     // the latest on top, so that the others can retire
	size    int           // handlers, from their hiring to the end of their clean-up
	crowded time.Duration // until then, the pool has more handlers than processors can serve
	hiring  bool
	recruit *worker // the one being hired
	barren  int     // lives in a row that ended before they took a job
	touched bool
	inLine  bool // it waits for a place under the key limit
}

func (st *station) jobs() (n int) {
	for lane := range st.queues {
		n += st.queues[lane].jobs
	}
	return n
}

type staff struct {
	stations map[string]*station // by key
	byLane   [lanes]*station     // unless the service is keyed
	touched  []*station
	held     map[*station]struct{} // they have flows that wait for a congested link
	waiting  int                   // jobs in all queues
	workers  map[*worker]struct{}
	hired    int        // the sum of the stations' sizes
	retiring int        // keys that will soon free a place
	line     []*station // keys that wait for one
	resting  restList
}

func (s *staff) all(yield func(*station) bool) {
	for _, st := range s.stations {
		if !yield(st) {
			return
		}
	}
}

func (d *dispatcher) openStations() error {
	s := &d.staff
	s.stations, s.workers, s.held = make(map[string]*station), make(map[*worker]struct{}), make(map[*station]struct{})
	switch d.service.style {
	case pooled:
		for lane := range s.byLane {
			s.byLane[lane] = new(station)
			s.stations[Lane(lane).String()] = s.byLane[lane]
		}
	case single:
		st := &station{size: 1}
		s.byLane, s.stations[""] = [lanes]*station{st, st, st}, st
		ref, err := d.hire(st)
		if err != nil {
			return err
		}
		d.c.Watch(ref, func(context.Context, actor.Ended) error { return actor.Done })
	}
	return nil
}

func (d *dispatcher) stationOf(j *Job) *station {
	if d.service.style != perKey {
		return d.staff.byLane[j.lane]
	}
	st := d.staff.stations[j.key]
	if st == nil {
		st = &station{key: j.key}
		d.staff.stations[j.key] = st
	}
	return st
}

// spare is how many of st's waiting jobs are about to start, and so take no
// place in the queue.
func (d *dispatcher) spare(st *station) int {
	switch d.service.style {
	case pooled:
		n := len(st.idle) + d.service.spec.Handlers - st.size
		if st.hiring {
			n++
		}
		return n
	case single:
		return len(st.idle)
	}
	return 0
}

func (d *dispatcher) touch(st *station) {
	if !st.touched {
		st.touched = true
		d.staff.touched = append(d.staff.touched, st)
	}
}

// serve starts what it can at the stations where something changed.
func (d *dispatcher) serve() {
	s := &d.staff
	for i := 0; i < len(s.touched); i++ {
		st := s.touched[i]
		s.touched[i], st.touched = nil, false
		for len(st.idle) > 0 && d.assign(st) {
		}
		switch d.service.style {
		case pooled:
			d.grow(st)
		case perKey:
			d.place(st)
		}
	}
	s.touched = s.touched[:0]
}

// assign gives st's top idle handler a batch from the next lane that has work.
func (d *dispatcher) assign(st *station) bool {
	w := st.idle[len(st.idle)-1]
	for i := range Lane(lanes) {
		lane := (st.lane + 1 + i) % lanes
		if q := &st.queues[lane]; q.jobs > 0 && d.fill(w, q) {
			st.lane, st.idle = lane, st.idle[:len(st.idle)-1]
			d.staff.resting.remove(w)
			d.beginBatch(w)
			return true
		}
	}
	return false
}

// order never waits: a handler's timers may have filled its mailbox, while it
// waits for the dispatcher. If the handler has ended, workerDown follows.
func (d *dispatcher) order(m shift) {
	if errors.Is(m.worker.ref.TrySend(m), actor.ErrFull) {
		d.orderLater(m)
	}
}

func (d *dispatcher) orderLater(m shift) {
	actor.Go(d.c.Scope,
		func(ctx context.Context) (struct{}, error) { return struct{}{}, m.worker.ref.Send(ctx, m) },
		func(context.Context, struct{}, error) error { return nil })
}

func (d *dispatcher) release() {
	for st := range d.staff.held {
		for lane := range st.queues {
			st.queues[lane].release()
		}
		d.touch(st)
	}
	clear(d.staff.held)
}

// grow adds one handler at a time, so that quick ones keep a pool small.
func (d *dispatcher) grow(st *station) {
	ready := slices.ContainsFunc(st.queues[:], func(q queue) bool { return q.jobs > 0 && len(q.ready) > 0 })
	if ready && !st.hiring && d.now >= st.crowded && st.size < d.service.spec.Handlers {
		d.employ(st)
	}
}

func (d *dispatcher) employ(st *station) {
	if _, err := d.hire(st); err == nil { // else the service is stopping
		st.hiring = true
		st.size++
		d.staff.hired++
	}
}

func (d *dispatcher) workerUp(w *worker) {
	w.up, w.station.hiring = true, false
	d.staff.workers[w] = struct{}{}
	d.rest(w)
}

// workerFinished lets a pool's handler go if it waited far longer for a processor
// than it ran. More handlers would then only move the queue into Go's scheduler,
// where it is neither fair nor shed.
func (d *dispatcher) workerFinished(w *worker, ran int) {
	var took time.Duration
	for _, r := range w.results[w.settled:ran] {
		took += r.took
	}
	waited := d.now - w.busySince - took
	crowded := d.service.style == pooled && w.settled == 0 && waited > max(codelTarget, 4*took)
	d.endBatch(w, ran)
	d.rest(w)
	if st := w.station; crowded && st.size-d.staff.retiring > 4*runtime.GOMAXPROCS(0) {
		st.crowded = d.now + min(2*waited, sweepEvery)
		d.retire(w)
	}
}

// workerDown follows the end of a handler's life, clean-up and all.
func (d *dispatcher) workerDown(w *worker, failedInit error) {
	st, s := w.station, d.service
	_, started := d.staff.workers[w]
	delete(d.staff.workers, w)
	d.dismiss(w)
	if w.retired {
		d.staff.retiring--
	} else if !d.stopping {
		d.stats.Restarts++
	}
	last := <-w.last
	d.endBatch(w, w.started(last))
	for j := range w.kept {
		d.complete(j, &result{err: Errorf(Unavailable, Unknown, "the actor of %s ended before it had answered %v", s.Path(), j.endpoint.sig)})
	}
	d.touch(st)
	if s.style == single {
		return
	}
	st.size--
	d.staff.hired--
	if !started {
		st.hiring = false
	}
	if st.barren++; last.shift > 0 || w.retired {
		st.barren = 0
	}
	if st.barren >= maxBarren && failedInit == nil {
		failedInit = fmt.Errorf("a timer or task ended it %d times before it took a call", maxBarren)
	}
	if failedInit != nil {
		st.barren = 0
		err := Flatten(failedInit, Internal, NotRun)
		err.Message = "the actor did not start: " + err.Message
		d.evacuate(slices.Values([]*station{st}), func(*Job) bool { return true }, func(*Job) *Error { return err })
	}
}

// place gives a key with work an actor, and forgets a key with neither.
func (d *dispatcher) place(st *station) {
	s := &d.staff
	if st.size == 0 && !st.inLine && s.stations[st.key] == st { // release may touch a forgotten one
		if st.jobs() == 0 {
			delete(s.stations, st.key)
		} else {
			st.inLine, s.line = true, append(s.line, st)
		}
	}
	for len(s.line) > 0 && (s.hired < d.service.spec.Handlers || s.line[0].jobs() == 0) {
		next := s.line[0]
		s.line[0], s.line, next.inLine = nil, s.line[1:], false
		if next.jobs() == 0 {
			delete(s.stations, next.key)
		} else {
			d.employ(next)
		}
	}
	for len(s.line) > s.retiring && s.resting.first != nil && s.resting.first.station.jobs() == 0 {
		d.retire(s.resting.first)
	}
	if len(s.stations) == 0 { // a map never shrinks
		s.stations, s.workers = make(map[string]*station), make(map[*worker]struct{})
	}
}
