package overload

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// outcomes is what came of some calls. Any goroutine may add to it.
type outcomes struct {
	mu       sync.Mutex
	answered harness.Histogram
	failed   int
}

func (o *outcomes) add(took time.Duration, answered bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if answered {
		o.answered.Add(took)
	} else {
		o.failed++
	}
}

type summary struct {
	P99      float64 // in ms; 0 if nothing was answered
	Failures float64
}

func (o *outcomes) summary() summary {
	return summary{harness.Millis(o.answered.Quantile(0.99)), float64(o.failed)}
}

// openLoop is load that does not wait for answers. A call's latency and deadline
// count from when it was due, so a generator that falls behind hides nothing.
type openLoop struct {
	call    harness.Call
	rate    int // a second
	timeout time.Duration
	// It runs from from until until, if that is set. Calls due before skip are not counted.
	from, until, skip time.Duration
	outcomes
}

// offer runs the loads side by side for d, and waits for their last calls.
func offer(d time.Duration, loads ...*openLoop) {
	var wg sync.WaitGroup
	start := time.Now()
	for _, l := range loads {
		wg.Go(func() {
			for at := l.from; at < cmp.Or(l.until, d); at += time.Second / time.Duration(l.rate) {
				due := start.Add(at)
				time.Sleep(time.Until(due))
				wg.Go(func() { l.once(due, at >= l.skip) })
			}
		})
	}
	wg.Wait()
}

func (l *openLoop) once(due time.Time, counted bool) {
	ctx, cancel := context.WithDeadline(context.Background(), due.Add(l.timeout))
	defer cancel()
	err := l.call(ctx)
	took := time.Since(due)
	if counted {
		l.add(took, err == nil && took <= l.timeout)
	}
}
