package actor

import (
	"github.com/stagecoach/stagecoach/internal/chans"
)

// supervisorLoop is the one goroutine that owns a system's tree and does the work
// of all its supervisors. It runs no user code, not even the logger's, and waits
// for nothing but its next request, so any actor may wait for it.
type supervisorLoop struct {
	root     *node
	log      *eventLog
	requests chan func(*tree) // anyone to the loop
	gone     chan struct{}    // closed when it takes no more requests

	final Snapshot // of the ended system, set before the root's done is closed
}

func (l *supervisorLoop) run(t *tree) {
	l.log.start()
	for t.advanceAll(); l.root.state != ended; t.advanceAll() {
		if request := l.log.feedUntil(l.requests); request != nil {
			request(t)
		}
	}
	close(l.gone)
	t.clock.timer.Stop()
	for request, ok := chans.Poll(l.requests); ok; request, ok = chans.Poll(l.requests) {
		request(t)
	}
	l.log.close()
	l.final = t.snapshotOf(nil)
	close(l.root.done)
}

// do runs request on the loop, unless the system has ended.
func (l *supervisorLoop) do(request func(*tree)) bool {
	if chans.IsClosed(l.gone) {
		return false
	}
	if chans.Offer(l.requests, request) {
		return true
	}
	select {
	case l.requests <- request:
		return true
	case <-l.gone:
		return false
	}
}

// query runs f on the loop. Once the system has ended it returns T's zero.
func query[T any](l *supervisorLoop, f func(*tree) T) (v T) {
	answer := make(chan T, 1)
	l.do(func(t *tree) { answer <- f(t) })
	select {
	case v = <-answer:
	case <-l.gone:
	}
	return v
}
