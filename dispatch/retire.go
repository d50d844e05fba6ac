package dispatch

import "slices"

// Handlers without work rest, and after Spec.Idle retire.

func (d *dispatcher) rest(w *worker) {
	w.station.idle = append(w.station.idle, w)
	d.review(w)
}

// review lists w for retirement if it has no work and keeps nothing.
func (d *dispatcher) review(w *worker) {
	d.touch(w.station)
	if w.up && len(w.batch) == 0 && len(w.kept) == 0 && d.service.style != single {
		w.idleSince = d.now
		d.staff.resting.add(w)
		d.alarm(&d.alarms.retire, d.service.spec.Idle, (*dispatcher).retireIdle)
	}
}

func (d *dispatcher) retireIdle() {
	for w := d.staff.resting.first; w != nil; w = d.staff.resting.first {
		if left := d.service.spec.Idle - (d.now - w.idleSince); left > 0 {
			d.alarm(&d.alarms.retire, left, (*dispatcher).retireIdle)
			return
		}
		d.retire(w)
	}
}

func (d *dispatcher) retire(w *worker) {
	d.dismiss(w)
	w.retired = true
	d.staff.retiring++
	d.order(shift{worker: w})
}

func (d *dispatcher) dismiss(w *worker) {
	st := w.station
	switch i := slices.Index(st.idle, w); {
	case i == 0: // the usual case, kept cheap
		st.idle[0], st.idle = nil, st.idle[1:]
	case i > 0:
		st.idle = slices.Delete(st.idle, i, i+1)
	}
	w.up = false
	d.staff.resting.remove(w)
}

// restList holds idle workers, the longest idle first.
type restList struct {
	first, last *worker
}

func (l *restList) add(w *worker) {
	l.remove(w)
	if w.resting, w.prev = true, l.last; l.last == nil {
		l.first = w
	} else {
		l.last.next = w
	}
	l.last = w
}

func (l *restList) remove(w *worker) {
	if !w.resting {
		return
	}
	if w.prev == nil {
		l.first = w.next
	} else {
		w.prev.next = w.next
	}
	if w.next == nil {
		l.last = w.prev
	} else {
		w.next.prev = w.prev
	}
	w.resting, w.prev, w.next = false, nil, nil
}
