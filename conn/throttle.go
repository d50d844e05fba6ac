package conn

import (
	"math/rand/v2"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// throttle holds back a window's large requests once a server has refused one.
// A refusal costs the whole transfer, so callers who each tried on their own
// would leave the server no time for the calls that it has admitted. It reads no
// clock, and the zero value holds nothing back.
type throttle struct {
	refused int // the size of that request
	room    int // bytes that may be in flight
}

func (t *throttle) on() bool { return t.refused > 0 }

func (t *throttle) allows(inFlight, size int) bool {
	return !t.on() || t.room > 0 && (inFlight == 0 || inFlight+size <= t.room)
}

// relax follows each pause: one request may go, then two, then four.
func (t *throttle) relax() {
	if t.room = max(2*t.room, t.refused); t.room >= windowBytes {
		*t = throttle{}
	}
}

// pace throttles r's window if fault refuses it as overloaded.
func (a *agent) pace(r *request, fault *codec.Fault) {
	if r.place.size <= writeSize || dispatch.Code(fault.Code) != dispatch.Overloaded || dispatch.Outcome(fault.Outcome) != dispatch.NotRun {
		return
	}
	w := r.route.window
	if !w.throttle.on() {
		a.relaxAfter(w, min(max(fault.RetryAfter, 10*time.Millisecond), time.Second))
	}
	w.throttle = throttle{refused: r.place.size}
}

func (a *agent) relaxAfter(w *window, pause time.Duration) {
	a.c.After(pause+rand.N(pause/2), a.turn(func() {
		if w.throttle.relax(); w.throttle.on() {
			a.relaxAfter(w, pause)
		}
		a.touch(w)
	}))
}
