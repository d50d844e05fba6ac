package socket

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// leastQuota is how many connections one scan may always close.
const leastQuota = 10

// Culler asks its members to close if they are idle. It touches no socket: each
// connection knows whether it is busy, and decides. Its methods are safe for any
// goroutine, and wait briefly at most, since its actor never waits.
type Culler struct{ ref actor.Ref[cullerMessage] }

type cullerMessage func(*culler)

// Undelivered makes no dead letter of a message to a culler that has ended.
func (cullerMessage) Undelivered() []any { return nil }

// culler is the state of a Culler's actor.
type culler struct {
	c       *actor.Context[cullerMessage]
	idle    time.Duration
	buffers Buffers
	members map[Owner]struct{}
	stop    func() // the timer, which runs while there are members
	pressed time.Time
}

// StartCuller starts a culler for connections that have had no work for idle. It also
// trims their buffers.
func StartCuller(parent actor.Parent, idle time.Duration, buffers Buffers) (Culler, error) {
	ref, err := actor.Spawn(parent, actor.Spec{Name: "culler", Mailbox: 8}, func(c *actor.Context[cullerMessage]) (actor.Receive[cullerMessage], error) {
		k := &culler{c: c, idle: idle, buffers: buffers, members: make(map[Owner]struct{})}
		return func(_ context.Context, m cullerMessage) error {
			m(k)
			return nil
		}, nil
	})
	return Culler{ref}, err
}

func (c Culler) do(m cullerMessage) {
	_ = c.ref.Send(context.Background(), m) // it fails only when all is stopping
}

// Join adds a member.
func (c Culler) Join(member Owner) {
	c.do(func(k *culler) {
		k.members[member] = struct{}{}
		if k.stop == nil {
			k.stop = k.c.Every(max(k.idle/4, 1), k.round)
		}
	})
}

// Leave removes a member, and then runs left on the culler's turn.
func (c Culler) Leave(member Owner, left func()) {
	c.do(func(k *culler) {
		delete(k.members, member)
		left()
	})
}

// Press makes room for new connections, by a scan now with a shorter idle time.
func (c Culler) Press(idle time.Duration) {
	c.do(func(k *culler) {
		if now := time.Now(); now.Sub(k.pressed) >= idle/2 {
			k.pressed = now
			k.scan(min(idle, k.idle), len(k.members)/20)
		}
	})
}

// Census returns what read makes of the members. It runs on the culler's turn, so it
// sees all that Leave has run for the others.
func Census[T any](ctx context.Context, c Culler, read func(members []Owner) T) (T, error) {
	return actor.Ask(ctx, c.ref, func(r actor.Reply[T]) cullerMessage {
		return func(k *culler) { r.Send(read(slices.Collect(maps.Keys(k.members)))) }
	})
}

func (k *culler) round(context.Context) error {
	k.buffers.Trim()
	k.scan(k.idle, len(k.members)/4)
	if len(k.members) == 0 {
		k.stop()
		k.stop = nil
	}
	return nil
}

// scan closes a capped number, so that their clients do not all return at once.
func (k *culler) scan(idle time.Duration, most int) {
	m := Cull{idle, make(chan struct{}, max(most, leastQuota))}
	for chans.Offer(m.Quota, struct{}{}) {
	}
	e := Event{m}
	for member := range k.members {
		_ = member.TrySend(e) // one with a full mailbox is not idle
	}
}
