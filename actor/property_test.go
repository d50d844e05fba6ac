package actor_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
)

// numbered is the seq-th message of one driver.
type numbered struct {
	driver, seq int
	action      int
	reply       actor.Reply[int]
}

// randomTree is a random tree, and the ledger of every message sent into it.
type randomTree struct {
	t        *testing.T
	mu       sync.Mutex
	parents  []actor.Parent
	handles  []actor.Handle
	refs     []actor.Ref[numbered]
	balance  map[[2]int]int // times accepted, less times handled or reported
	unsure   map[[2]int]bool
	accepted int
}

func (c *randomTree) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *randomTree) count(m numbered, n int) {
	c.locked(func() { c.balance[[2]int{m.driver, m.seq}] += n })
}

func pick[T any](c *randomTree, r *rand.Rand, list *[]T) (v T, ok bool) {
	c.locked(func() {
		ok = len(*list) > 0
		if ok {
			v = (*list)[r.IntN(len(*list))]
		}
	})
	return v, ok
}

func (c *randomTree) grow(r *rand.Rand) {
	parent, _ := pick(c, r, &c.parents)
	spec := actor.Spec{
		Mailbox: r.IntN(9), Restart: actor.Restart(r.IntN(3)), Significant: r.IntN(12) == 0,
		Children: actor.Policy{Strategy: actor.Strategy(r.IntN(4)), MaxRestarts: 1 + r.IntN(4), Backoff: time.Duration(r.IntN(3)-1) * time.Millisecond},
	}
	if _, top := parent.(*actor.System); top {
		spec.Significant = false
	}
	if r.IntN(3) == 0 {
		if sup, err := actor.Supervise(parent, spec); err == nil {
			c.locked(func() { c.parents, c.handles = append(c.parents, sup), append(c.handles, sup.Handle) })
		}
		return
	}
	// Incarnations share these without a lock, so the race detector sees any two that overlap.
	own, last := rand.New(rand.NewPCG(r.Uint64(), 0)), map[int]int{}
	a, err := actor.Spawn(parent, spec, func(life *actor.Context[numbered]) (actor.Receive[numbered], error) {
		pause := func() { time.Sleep(time.Duration(own.IntN(3)) * time.Millisecond) }
		if own.IntN(2) == 0 {
			life.Defer(pause)
		}
		if own.IntN(4) == 0 {
			life.OnShutdown(func(context.Context) error { return actor.Done })
		}
		c.locked(func() { c.parents = append(c.parents, life) })
		pause()
		if own.IntN(8) == 0 {
			return nil, errBoom
		}
		return func(_ context.Context, m numbered) error {
			c.count(m, -1)
			assert.Greater(c.t, m.seq, last[m.driver], "out of order")
			last[m.driver] = m.seq
			switch m.action {
			case 0, 1:
				return errBoom
			case 2:
				panic(errBoom)
			case 3:
				return actor.Done
			case 4, 5, 6, 7:
				pause()
			}
			m.reply.Send(m.seq)
			return nil
		}, nil
	})
	if err == nil {
		c.locked(func() { c.refs, c.handles = append(c.refs, a), append(c.handles, a.Handle) })
	}
}

func (c *randomTree) drive(r *rand.Rand, driver int) {
	ctx := c.t.Context()
	for seq := 1; seq <= 150; seq++ {
		m := numbered{driver: driver, seq: seq, action: r.IntN(24)}
		to, ok := pick(c, r, &c.refs)
		if r.IntN(60) == 0 {
			time.Sleep(time.Duration(2*r.IntN(3)) * time.Second) // meets actors as they start to hibernate
		}
		switch op := r.IntN(50); {
		case op < 10 || !ok:
			c.grow(r)
		case op < 12:
			h, _ := pick(c, r, &c.handles)
			assert.NoError(c.t, []func(context.Context) error{h.Stop, h.Shutdown}[op%2](ctx))
		case op < 20:
			n, err := actor.Ask(ctx, to, func(reply actor.Reply[int]) numbered { m.reply = reply; return m })
			c.count(m, 1)
			if err == nil {
				assert.Equal(c.t, seq, n)
			} else { // its error does not say whether it was accepted
				c.locked(func() { c.unsure[[2]int{driver, seq}] = true })
			}
		case op < 30:
			c.sent(m, to.TrySend(m))
		default:
			c.sent(m, to.Send(ctx, m))
		}
	}
}

func (c *randomTree) sent(m numbered, err error) {
	if err == nil {
		c.count(m, 1)
		c.locked(func() { c.accepted++ })
	}
}

func TestEveryAcceptedMessageIsHandledOnceInOrderOrReported(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, log := &randomTree{t: t, balance: map[[2]int]int{}, unsure: map[[2]int]bool{}}, zerolog.Nop()
				sys := actor.NewSystem(actor.Config{Logger: &log, Children: actor.Policy{MaxRestarts: -1}, Observe: func(e actor.Event) {
					assert.NotEqual(t, actor.Stuck, e.Kind, e.Path)
					if e.Kind == actor.DeadLetter {
						c.count(e.Message.(numbered), -1)
					}
				}})
				top, err := actor.Supervise(sys, actor.Spec{Children: actor.Policy{Strategy: actor.Strategy(seed % 4), MaxRestarts: -1}})
				require.NoError(t, err)
				c.parents = []actor.Parent{sys, top, top}
				var drivers sync.WaitGroup
				for driver := range 4 {
					drivers.Go(func() { c.drive(rand.New(rand.NewPCG(seed, uint64(driver))), driver) })
				}
				time.Sleep(time.Duration(seed)*time.Millisecond + time.Duration(seed%3)*4*time.Second)
				assert.NoError(t, []func(context.Context) error{top.Stop, top.Shutdown}[seed/4%2](t.Context()))
				drivers.Wait()
				synctest.Wait()
				require.NoError(t, sys.Shutdown(t.Context()))

				require.Positive(t, c.accepted)
				for id, n := range c.balance {
					require.True(t, n == 0 || n == 1 && c.unsure[id], "message %v has balance %d", id, n)
				}
			})
		})
	}
}
