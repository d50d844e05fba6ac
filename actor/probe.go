package actor

import (
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// idleCheckPeriod is how often an actor made by Spawn is asked whether it has had
// anything to do. It hibernates at the first no, so after two periods at most.
const idleCheckPeriod = 2 * time.Second

// probes are the checkIn and checkIdle commands that an actor has yet to answer.
// It looks for commands before each message anyway, so they add nothing to that path.
// Only the supervisor loop runs the code in this file.
type probes struct {
	since      time.Time
	unanswered int
	slots      int // that they have borrowed from the mailbox
}

func (in *incarnation) probe(c command) {
	n := in.node
	if n.current != in || n.state != Running {
		return
	}
	if in.probes == nil {
		in.probes = &probes{since: time.Now()}
	}
	in.probes.unanswered++
	chans.Offer(in.commands, c)
	if borrowed := n.interrupt(); borrowed {
		in.probes.slots++
	}
}

func (in *incarnation) probeAnswered() {
	in.probes.unanswered--
	if in.probes.unanswered == 0 {
		in.probes = nil
	}
}

func (t *tree) scheduleIdleCheck(in *incarnation) {
	if in.node.current == in {
		t.clock.set(&in.idleCheck, idleCheckPeriod, func() { in.probe(checkIdle) })
	}
}
