package actor

import (
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// probes are the checkIn and checkIdle commands that an actor has yet to answer.
// It looks for commands before each message anyway, so they add nothing to that path.
type probes struct {
	since      time.Time
	unanswered int
	slots      int // that they have borrowed from the mailbox
}

// probe runs on the supervisor loop.
func (n *node) probe(in *incarnation, c command) {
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

// probeAnswered runs on the supervisor loop.
func (in *incarnation) probeAnswered() {
	in.probes.unanswered--
	if in.probes.unanswered == 0 {
		in.probes = nil
	}
}
