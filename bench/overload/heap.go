package overload

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	defaultBudget = 256 << 20
	largeBody     = 4<<20 - 16 // with its envelope, within grpc-go's default limit
	largeCallers  = 10         // on each client
)

var (
	peakHeap  = harness.Cost("server_peak_heap_mib", "server's peak live heap MiB")
	heapRatio = harness.Cost("server_peak_heap_over_budget", "/ 256 MiB")
	refused   = harness.Cost("refused", "refused as not run")
	sharedP99 = harness.Cost("shared_priority_p99_ms", "priority p99 ms behind bodies")
	lost      = harness.Cost("lost", "lost")
)

// largeCalls counts a call as lost if it is neither answered nor refused as not
// run, or if the server's count of runs differs from the count of answers.
func largeCalls(r *harness.Round, p peer, server *harness.Server) error {
	clients, err := p.connect(server, 1+r.Count(100), dialTCP)
	if err != nil {
		return err
	}
	observer, clients := clients[0], clients[1:]
	check, err := p.newProbe(r, server)
	if err != nil {
		return err
	}
	touchHeap(len(clients) * largeCallers)
	var calls outcomes
	var refusals atomic.Int64
	var wg sync.WaitGroup
	body, start, d := make([]byte, largeBody), time.Now(), 10*r.Time
	for i := range len(clients) * largeCallers {
		wg.Go(func() {
			time.Sleep(d / 5 * time.Duration(i) / time.Duration(len(clients)*largeCallers))
			for began, first := time.Now(), true; first || time.Since(start) < d; first = false {
				ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
				_, err := clients[i%len(clients)](ctx, work, body)
				cancel()
				if e, ok := errors.AsType[*dispatch.Error](err); ok && e.Code == dispatch.Overloaded && e.Outcome == dispatch.NotRun {
					refusals.Add(1)
					time.Sleep(e.RetryAfter + rand.N(e.RetryAfter+1))
					continue
				}
				calls.add(time.Since(began), err == nil)
				began = time.Now()
			}
		})
	}
	var checks summary
	var checksErr error
	behindBodies := healthChecks(clients[0])
	wg.Go(func() { checks, checksErr = check(d) })
	wg.Go(func() { offer(d, behindBodies) })
	peak, err := peakHeapDuring(observer, r.Time/2, wg.Wait)
	if err != nil {
		return err
	}
	if checksErr != nil {
		return checksErr
	}
	answered := calls.answered.Count()
	r.Set(harness.Rate, float64(answered)/time.Since(start).Seconds())
	setPeakHeap(r, peak)
	r.Set(refused, float64(refusals.Load()))
	r.Set(sharedP99, behindBodies.summary().P99)
	setLanes(r, calls.summary(), checks)

	runs, err := p.runs(server, 1) // every body has the id 0
	if err != nil {
		return err
	}
	r.Set(lost, float64(calls.failed+max(answered-runs[0], runs[0]-answered)))
	return nil
}

// touchHeap maps the memory for n bodies. One process stands in for 100 machines,
// and would stall for seconds if all its callers took their page faults at once.
func touchHeap(n int) {
	debug.SetGCPercent(-1) // or the pages would be given back
	debug.SetMemoryLimit(6 << 30)
	bodies := make([][]byte, n)
	for i := range bodies {
		bodies[i] = bytes.Repeat([]byte{1}, largeBody)
	}
	runtime.KeepAlive(bodies)
	runtime.GC()
}

// liveHeap is what a collection marks. Unlike Server.Memory it leaves out what a
// busy server allocates between the collection and the reading.
func liveHeap(context.Context, []byte) ([]byte, error) {
	runtime.GC()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return binary.LittleEndian.AppendUint64(nil, live[0].Value.Uint64()), nil
}

func peakHeapDuring(observer client, every time.Duration, wait func()) (peak int64, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() { wait(); cancel() }()
	for ; peak == 0 || ctx.Err() == nil; time.Sleep(every) {
		live, err := askNumber(observer, heap)
		if err != nil {
			return 0, err
		}
		peak = max(peak, live)
	}
	return peak, nil
}

func setPeakHeap(r *harness.Round, peak int64) {
	r.Set(peakHeap, float64(peak)/(1<<20))
	r.Set(heapRatio, float64(peak)/defaultBudget)
}

func askNumber(observer client, method string) (int64, error) {
	number, err := observer(context.Background(), method, nil)
	if err != nil {
		return 0, err
	}
	return int64(binary.LittleEndian.Uint64(number)), nil
}
