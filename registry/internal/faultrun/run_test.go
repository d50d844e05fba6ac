// Package faultrun is a test and nothing else. Each seed builds clients, servers,
// services and a registry with tiny limits, works them while faults strike, and
// then checks the promises of docs/promises.md against the handlers' ledger.
//
//	go test ./registry/internal/faultrun
//	go test ./registry/internal/faultrun -timeout 0 -faultrun.for 30m
//	go test ./registry/internal/faultrun -faultrun.seed 42
//
// A seed fixes the limits, the work and the faults, but not Go's scheduling, so a
// failure may take many runs of its seed to show again.
package faultrun

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	duration  = flag.Duration("faultrun.for", 3*time.Second, "how long to go on starting runs")
	onlySeed  = flag.Uint64("faultrun.seed", 0, "repeat this seed alone")
	firstSeed = flag.Uint64("faultrun.from", 1, "the first seed")
)

const (
	socketsEvery = 16 // of so many seeds, one uses TCP and one Unix sockets, on real time
	hangAfter    = 3 * time.Minute
	heapSlack    = 4 << 20
)

func TestPromisesHoldUnderFaults(t *testing.T) { runSeeds(t, nativeFormat) }

func runSeeds(t *testing.T, f format) {
	time.Sleep(time.Nanosecond) // the first timer opens the poller's descriptors, which stay open
	before, runs, total := measure(), 0, tally{}
	for end := time.Now().Add(*duration); runs < socketsEvery && *onlySeed == 0 || time.Now().Before(end); runs++ {
		seed := *firstSeed + uint64(runs)
		if *onlySeed != 0 {
			seed = *onlySeed
		}
		if !t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runSeed(t, f, seed, total, before) }) {
			t.Fatalf("repeat with -faultrun.seed=%d", seed)
		}
	}
	assert.Less(t, measure().heap, before.heap+heapSlack, "the heap has grown")
	t.Logf("%d runs: %v", runs, total)
}

func runSeed(t *testing.T, f format, seed uint64, total tally, before usage) {
	watchdog := time.AfterFunc(hangAfter, func() { hang(seed) })
	defer watchdog.Stop()
	over := map[uint64]medium{0: tcp, socketsEvery / 2: unix}[seed%socketsEvery]
	if over == memory { // a bubble fails by itself if a goroutine is left
		synctest.Test(t, func(t *testing.T) {
			defer time.AfterFunc(time.Hour, func() { hang(seed) }).Stop()
			newWorld(t, f, seed, over, total).run()
		})
		return
	}
	newWorld(t, f, seed, over, total).run()
	const ours = 1 // this subtest's goroutine
	if !eventually(func() bool { return runtime.NumGoroutine() <= before.goroutines+ours }) {
		stacks := make([]byte, 1<<20)
		t.Errorf("goroutines are left:\n%s", stacks[:runtime.Stack(stacks, true)])
	}
	assert.LessOrEqual(t, descriptors(), before.descriptors, "descriptors are left")
}

func hang(seed uint64) {
	debug.SetTraceback("all")
	panic(fmt.Sprintf("the run hangs; repeat with -faultrun.seed=%d", seed))
}

type usage struct {
	goroutines, descriptors int
	heap                    uint64
}

func measure() usage {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only ages what pools hold
	runtime.ReadMemStats(&m)
	return usage{runtime.NumGoroutine(), descriptors(), m.HeapAlloc}
}

// descriptors returns 0 on a system that does not list them.
func descriptors() int {
	open, _ := os.ReadDir("/dev/fd")
	return len(open)
}

func eventually(holds func() bool) bool {
	for end, pause := time.Now().Add(time.Minute), time.Millisecond; !holds(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
