// Package faultrun is a test and nothing else. Each seed builds clients, servers,
// services and a registry with tiny limits, works them while faults strike, and
// then checks the promises of docs/promises.md against the handlers' ledger. There
// is a kind of run for each wire, one for callers over HTTP, and one for clusters.
//
//	go test ./registry/internal/faultrun
//	go test ./registry/internal/faultrun -v -timeout 0 -faultrun.for 30m
//	go test ./registry/internal/faultrun -faultrun.kind web -faultrun.seed 42
//
// A seed fixes the limits, the work and the faults, but not Go's scheduling, so a
// failure may take many runs of its seed to show again.
package faultrun

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	duration  = flag.Duration("faultrun.for", 0, "how long to run in all; by default, a few seeds of each kind")
	onlyKind  = flag.String("faultrun.kind", "", "run this kind alone: native, hadoop, hbase, web or cluster")
	onlySeed  = flag.Uint64("faultrun.seed", 0, "repeat this seed alone")
	firstSeed = flag.Uint64("faultrun.from", 1, "the first seed")
)

const (
	socketsEvery = 16 // of so many seeds, one uses TCP and one Unix sockets, on real time
	hangAfter    = 3 * time.Minute
	heapSlack    = 4 << 20
)

// kind is what a run puts to the test.
type kind string

const (
	nativeKind  kind = "native"
	hadoopKind  kind = "hadoop"
	hbaseKind   kind = "hbase"
	webKind     kind = "web"
	clusterKind kind = "cluster"
)

// fewestSeeds is how many each kind needs to meet each of its media.
var fewestSeeds = map[kind]int{nativeKind: 8, hadoopKind: 8, hbaseKind: 8, webKind: 2, clusterKind: 1}

// series is the runs of one kind.
type series struct {
	kind   kind
	run    func(seed uint64)
	passed uint64
	spent  time.Duration
	tally  tally
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Setenv("GODEBUG", os.Getenv("GODEBUG")+",tracebacklabels=1") // a crash then names its seed
	time.Sleep(time.Nanosecond)                                    // the first timer opens the poller's descriptors, which stay open
	end, before := time.Now().Add(*duration), measure()
	all := selectSeries(t, before)
	require.NotEmpty(t, all, "there is no kind %q", *onlyKind)
	defer func() {
		for _, s := range all {
			t.Logf("%s met %v", s.kind, s.tally)
		}
		for _, s := range all {
			t.Logf("%s: %d seeds passed in %v", s.kind, s.passed, s.spent.Round(100*time.Millisecond))
		}
	}()

	for _, s := range all {
		for range fewestSeeds[s.kind] {
			s.next(t)
		}
	}
	for time.Now().Before(end) {
		slices.MinFunc(all, func(a, b *series) int { return cmp.Compare(a.spent, b.spent) }).next(t)
	}
	assert.Less(t, measure().heap, before.heap+heapSlack, "the heap has grown")
}

func selectSeries(t *testing.T, before usage) (all []*series) {
	for _, k := range []kind{nativeKind, hadoopKind, hbaseKind, webKind} {
		if *onlyKind == "" || kind(*onlyKind) == k {
			met := tally{}
			all = append(all, &series{kind: k, tally: met, run: func(seed uint64) { runWorld(t, k, seed, met, before) }})
		}
	}
	// The first seeds of clusters are among that package's own tests, so a short run leaves them out.
	if *onlyKind == "" && *duration > 0 || kind(*onlyKind) == clusterKind {
		met := tally{}
		all = append(all, &series{kind: clusterKind, tally: met, run: clusterSimulation(t, met)})
	}
	return all
}

// next runs one more seed, and ends the test if that fails.
func (s *series) next(t *testing.T) {
	seed, start := cmp.Or(*onlySeed, *firstSeed+s.passed), time.Now()
	flags := fmt.Sprintf("-faultrun.kind=%s -faultrun.seed=%d", s.kind, seed)
	defer func() {
		if t.Failed() {
			t.Log("repeat with", flags)
		}
	}()
	watchdog := time.AfterFunc(hangAfter, func() { hang(s.kind, seed) })
	defer watchdog.Stop()

	pprof.Do(t.Context(), pprof.Labels("repeat with", flags), func(context.Context) { s.run(seed) })
	if t.Failed() {
		t.FailNow()
	}
	s.passed++
	s.spent += time.Since(start)
}

func runWorld(t *testing.T, k kind, seed uint64, total tally, before usage) {
	over := mediumOf(k, seed)
	if over == memory { // a bubble fails by itself if a goroutine is left
		synctest.Test(t, func(t *testing.T) {
			defer time.AfterFunc(time.Hour, func() { hang(k, seed) }).Stop()
			newWorld(t, k, seed, over, total).run()
		})
		return
	}
	newWorld(t, k, seed, over, total).run()
	if !eventually(func() bool { return runtime.NumGoroutine() <= before.goroutines }) {
		stacks := make([]byte, 1<<20)
		t.Errorf("goroutines are left:\n%s", stacks[:runtime.Stack(stacks, true)])
	}
	assert.LessOrEqual(t, descriptors(), before.descriptors, "descriptors are left")
}

// mediumOf puts HTTP on real sockets always. HTTP/2 writes under a mutex, and fake
// time, which would end a stall, stands still while anything waits for one.
func mediumOf(k kind, seed uint64) medium {
	if k == webKind {
		return []medium{tcp, unix}[seed%2]
	}
	return map[uint64]medium{4: tcp, 8: unix}[seed%socketsEvery]
}

func hang(k kind, seed uint64) {
	debug.SetTraceback("all")
	panic(fmt.Sprintf("the run hangs; repeat with -faultrun.kind=%s -faultrun.seed=%d", k, seed))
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
