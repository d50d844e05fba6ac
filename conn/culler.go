package conn

import (
	"context"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

const (
	// Near the connection limit a second without work counts as idle, and at the
	// limit a tenth of that.
	idleWhenCrowded = time.Second
	idleWhenFull    = 100 * time.Millisecond
	leastQuota      = 10
)

// notice is a message to a culler.
type notice struct {
	join, leave actor.Ref[event]
	totals      Totals        // of the connection that leaves
	idle        time.Duration // cull now, at this limit
	roll        actor.Reply[roll]
}

// Undelivered implements actor.Parcel.
func (notice) Undelivered() []any { return nil }

// roll is a culler's members, and the sum of those that have left.
type roll struct {
	members []actor.Ref[event]
	totals  Totals
}

// culler asks its members to close if they are idle. It touches no socket: each
// connection knows whether it is busy, and decides. Its actor owns it.
type culler struct {
	c       *actor.Context[notice]
	idle    time.Duration
	buffers buffers
	members map[actor.Ref[event]]struct{}
	totals  Totals
	stop    func() // the timer, which runs while there are members
	pressed time.Time
}

func startCuller(parent actor.Parent, idle time.Duration, b buffers) (actor.Ref[notice], error) {
	return actor.Spawn(parent, actor.Spec{Name: "culler", Mailbox: 8}, func(c *actor.Context[notice]) (actor.Receive[notice], error) {
		return (&culler{c: c, idle: idle, buffers: b, members: make(map[actor.Ref[event]]struct{})}).receive, nil
	})
}

func (k *culler) receive(_ context.Context, n notice) error {
	var nobody actor.Ref[event]
	switch {
	case n.join != nobody:
		if k.members[n.join] = struct{}{}; k.stop == nil {
			k.stop = k.c.Every(max(k.idle/4, 1), k.round)
		}
	case n.leave != nobody:
		k.totals.add(n.totals)
		delete(k.members, n.leave)
	case n.idle > 0:
		if now := time.Now(); now.Sub(k.pressed) >= n.idle/2 {
			k.pressed = now
			k.scan(min(n.idle, k.idle), len(k.members)/20)
		}
	default:
		r := roll{totals: k.totals}
		for m := range k.members {
			r.members = append(r.members, m)
		}
		n.roll.Send(r)
	}
	return nil
}

func (k *culler) round(context.Context) error {
	k.buffers.trim()
	if k.scan(k.idle, len(k.members)/4); len(k.members) == 0 {
		k.stop()
		k.stop = nil
	}
	return nil
}

// scan closes a capped number, so that their clients do not all return at once.
func (k *culler) scan(idle time.Duration, most int) {
	m := cull{idle, make(chan struct{}, max(most, leastQuota))}
	for offer(m.quota, struct{}{}) {
	}
	e := event{m}
	for member := range k.members {
		_ = member.TrySend(e) // one with a full mailbox is not idle
	}
}

// notify waits briefly at most, since a culler never waits.
func notify(culler actor.Ref[notice], n notice) {
	_ = culler.Send(context.Background(), n) // it fails only when all is stopping
}
