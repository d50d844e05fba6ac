package actor

import (
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// tree holds the rules of supervision. Only the supervisor loop has it, so code
// that is given a *tree may touch the loop's fields of any node.
type tree struct {
	loop  *supervisorLoop
	clock alarmClock

	touched     []*node // their plans may be able to move on
	serial      uint64  // the latest number given to a name
	deadLetters uint64
	crashes     crashList
	startTime   time.Time
	surveys     int
}

// touch queues n for advance, which keeps the rules free of recursion.
func (t *tree) touch(n *node) { t.touched = append(t.touched, n) }

func (t *tree) advanceAll() {
	for i := 0; i < len(t.touched); i++ {
		t.advance(t.touched[i])
	}
	clear(t.touched)
	t.touched = t.touched[:0]
	if cap(t.touched) > 1024 {
		t.touched = nil
	}
}

// advance takes the next steps of n's plan for its children, and then of its own
// start or stop.
func (t *tree) advance(n *node) {
	if n.children != nil && !t.advanceChildren(n) {
		return
	}
	switch {
	case n.state == Starting && n.box == nil:
		t.started(n, nil, false)
	case n.state != Stopping || n.sweeping:
	case n.current == nil:
		t.restartOrEnd(n)
	case n.current.leftLoop() && !chans.IsClosed(n.current.childless):
		close(n.current.childless)
		t.armStopTimeout(n)
	}
}

// advanceChildren reports whether the plan is complete.
func (t *tree) advanceChildren(n *node) bool {
	set := n.children
	for len(set.toStop) > 0 && (set.awaited == 0 || n.spec.Children.Strategy == Dynamic) {
		child := set.toStop[len(set.toStop)-1]
		set.toStop = set.toStop[:len(set.toStop)-1]
		t.halt(child, set.command)
		if child.state == Stopping {
			set.await(child)
		}
	}
	for len(set.toStart) > 0 && set.awaited == 0 && set.backoff == nil {
		child := set.toStart[0]
		set.toStart = set.toStart[1:]
		if child.state == Restarting {
			t.restart(child)
			set.await(child)
		}
	}
	if set.awaited > 0 || len(set.toStart) > 0 {
		return false
	}
	set.toStop, set.toStart = nil, nil
	return true
}

// notifyParent tells n's parent that n is up, or down.
func (t *tree) notifyParent(n *node) {
	if n.awaited {
		n.awaited = false
		n.parent.children.awaited--
		t.touch(n.parent)
	}
}
