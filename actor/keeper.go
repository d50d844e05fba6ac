package actor

import (
	"time"

	"github.com/rs/zerolog"
)

// keeper is the one goroutine that owns a system's tree and does the work of all
// its supervisors. It runs no user code, not even the logger's, and waits for
// nothing but its next request, so any actor may wait for it.
type keeper struct {
	log      zerolog.Logger
	observe  func(Event)
	root     *node
	requests chan func()   // anyone to keeper
	gone     chan struct{} // closed when it takes no more requests

	// Only the keeper touches these.
	touched []*node // their plans may be able to move on
	serial  uint64
	dead    uint64
	surveys int
	backlog []entry // for the journal
	dropped int
}

func newKeeper(log zerolog.Logger, observe func(Event)) *keeper {
	return &keeper{log: log, observe: observe, requests: make(chan func(), 256), gone: make(chan struct{})}
}

func (k *keeper) run() {
	journal := make(chan entry)
	go k.keepJournal(journal)
	for k.advanceAll(); k.root.state != ended; k.advanceAll() {
		if len(k.backlog) == 0 {
			(<-k.requests)()
			continue
		}
		select {
		case request := <-k.requests:
			request()
		case journal <- k.backlog[0]:
			k.journalled()
		}
	}
	close(k.gone)
	for len(k.requests) > 0 {
		(<-k.requests)()
	}
	for len(k.backlog) > 0 {
		journal <- k.backlog[0]
		k.journalled()
	}
	close(journal)
}

// do runs request on the keeper, unless the system has ended.
func (k *keeper) do(request func()) bool {
	if isClosed(k.gone) {
		return false
	}
	if offer(k.requests, request) {
		return true
	}
	select {
	case k.requests <- request:
		return true
	case <-k.gone:
		return false
	}
}

// query runs f on the keeper. Once the system has ended it returns T's zero.
func query[T any](k *keeper, f func() T) (v T) {
	answer := make(chan T, 1)
	k.do(func() { answer <- f() })
	select {
	case v = <-answer:
	case <-k.gone:
	}
	return v
}

// arm runs f on the keeper after d, unless the slot is disarmed or armed again.
func (k *keeper) arm(slot **time.Timer, d time.Duration, f func()) {
	disarm(slot)
	var t *time.Timer
	t = time.AfterFunc(d, func() {
		k.do(func() {
			if *slot == t {
				*slot = nil
				f()
			}
		})
	})
	*slot = t
}

func disarm(slot **time.Timer) {
	if *slot != nil {
		(*slot).Stop()
		*slot = nil
	}
}

// touch queues n for advance, which keeps the tree's logic free of recursion.
func (k *keeper) touch(n *node) { k.touched = append(k.touched, n) }

func (k *keeper) advanceAll() {
	for i := 0; i < len(k.touched); i++ {
		k.advance(k.touched[i])
	}
	clear(k.touched)
	if k.touched = k.touched[:0]; cap(k.touched) > 1024 {
		k.touched = nil
	}
}

// advance takes the next steps of n's plan for its children, and then of its own
// start or stop.
func (k *keeper) advance(n *node) {
	if f := n.family; f != nil {
		for len(f.toStop) > 0 && (f.awaited == 0 || n.spec.Children.Strategy == Dynamic) {
			c := f.toStop[len(f.toStop)-1]
			f.toStop = f.toStop[:len(f.toStop)-1]
			if k.halt(c, f.order); c.state == Stopping {
				f.await(c)
			}
		}
		for len(f.toStart) > 0 && f.awaited == 0 && f.backoff == nil {
			c := f.toStart[0]
			f.toStart = f.toStart[1:]
			if c.state == Restarting {
				k.restart(c)
				f.await(c)
			}
		}
		if f.awaited > 0 || len(f.toStart) > 0 {
			return
		}
		f.toStop, f.toStart = nil, nil
	}
	switch {
	case n.state == Starting && n.box == nil:
		k.started(n, nil, false)
	case n.state != Stopping || n.sweeping:
	case n.life == nil:
		k.settle(n)
	case n.life.parked != nil && !isClosed(n.life.parked):
		close(n.life.parked)
		k.armStopTimeout(n)
	}
}

// release tells n's parent that n is up, or down.
func (k *keeper) release(n *node) {
	if n.awaited {
		n.awaited = false
		n.parent.family.awaited--
		k.touch(n.parent)
	}
}
