package overload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// These workloads give a pool no limit, and compare it with the best that one does.

const (
	fixedPeer = "stagecoach-fixed"
	slots     = 10
	queryTime = 20 * time.Millisecond
	patience  = time.Second // the deadline of each call
)

var (
	answered    = harness.Gain("answered_per_second", "answered in time, a second")
	whileHalved = harness.Gain("halved_per_second", "a second, halved")
	onceDoubled = harness.Gain("doubled_per_second", "a second, doubled again")
	allRunning  = harness.Cost("all_running_ms", "ms until all run")
)

// bottleneck is what the handlers of a workload wait for.
type bottleneck struct {
	name, about string
	handlers    int     // the best fixed limit
	capacity    float64 // calls a second
	methods     func() map[string]method
}

func database() bottleneck {
	return bottleneck{
		name: "db", about: fmt.Sprintf("share %d slots for %v each", slots, queryTime),
		handlers: slots, capacity: slots / queryTime.Seconds(), methods: databaseMethods,
	}
}

func computation(d time.Duration) bottleneck {
	processors := runtime.GOMAXPROCS(0)
	return bottleneck{
		name: fmt.Sprint("cpu", d), about: fmt.Sprint("compute for ", d),
		handlers: processors, capacity: float64(processors) / d.Seconds(),
		methods: func() map[string]method { return computeMethods(d) },
	}
}

func concurrencyWorkloads() (all []harness.Workload) {
	nearBest := func(m harness.Metric) harness.Target {
		return harness.Target{Metric: m, Bound: 0.85, Against: fixedPeer}
	}
	for _, b := range []bottleneck{database(), computation(time.Millisecond), computation(20 * time.Millisecond), computation(100 * time.Millisecond)} {
		for _, times := range []float64{2, 10} {
			all = append(all, harness.Workload{
				Name:    fmt.Sprintf("%s-%vx", b.name, times),
				About:   fmt.Sprintf("%v times the capacity of handlers that %s", times, b.about),
				Columns: []harness.Metric{answered, quietFailed, priorityFailed},
				Targets: []harness.Target{nearBest(answered), {Metric: quietFailed}, {Metric: priorityFailed}},
				Entries: poolEntries(b.handlers, b.methods, b.flood(times)),
			})
		}
	}
	return append(all, harness.Workload{
		Name: "db-change", About: "twice the capacity of 10 shared slots, which become 5 and then 10 again",
		Columns: []harness.Metric{whileHalved, onceDoubled},
		Targets: []harness.Target{nearBest(whileHalved), nearBest(onceDoubled)},
		Entries: poolEntries(slots, databaseMethods, changeCapacity),
	}, harness.Workload{
		Name: "waits", About: "1,000 callers of a handler that waits for 10 ms",
		Columns: []harness.Metric{harness.Rate, harness.P99},
		Entries: poolEntries(0, waitMethods, manyWaits),
	}, harness.Workload{
		Name: "polls", About: "5,000 long polls, all at once, of a method that has replied before",
		Columns: []harness.Metric{allRunning},
		Entries: poolEntries(0, pollMethods, laterPolls),
	}, harness.Workload{
		Name: "first-polls", About: "the same, as the method's first calls",
		Columns: []harness.Metric{allRunning},
		Entries: poolEntries(0, pollMethods, longPolls),
	})
}

// poolEntries has each library on its defaults, and Stagecoach with a fixed limit unless that is 0.
func poolEntries(fixed int, methods func() map[string]method, run func(*harness.Round, []client) error) []harness.Entry {
	entry := func(name string, p peer, handlers int) harness.Entry {
		serve := func() (harness.Endpoint, error) {
			all := methods()
			all[health] = answerAtOnce
			return p.serve(handlers, all)
		}
		e := harness.Served(name, serve, func(r *harness.Round, server *harness.Server) error {
			clients, err := p.connect(server, 2, dialTCP)
			if err != nil {
				return err
			}
			return run(r, clients)
		})
		e.Floor = handlers > 0
		return e
	}
	all := []harness.Entry{entry(stagecoachPeer.name, stagecoachPeer, 0), entry(grpcPeer.name, grpcPeer, 0)}
	if fixed > 0 {
		all = append(all, entry(fixedPeer, stagecoachPeer, fixed))
	}
	return all
}

// A load is judged for measured times -time, once it has had settled times that.
const settled, measured = 6, 6

func (b bottleneck) flood(times float64) func(*harness.Round, []client) error {
	return func(r *harness.Round, clients []client) error {
		skip := settled * r.Time
		flood := &openLoop{call: clients[0].call(work, nil), rate: r.Count(int(times * b.capacity)), timeout: patience, skip: skip}
		quiet := &openLoop{call: clients[1].call(work, nil), rate: min(max(int(b.capacity/20), 1), 25), timeout: patience, skip: skip}
		checks := &openLoop{call: clients[0].call(health, nil), rate: 20, timeout: patience, skip: skip}
		offer(skip+measured*r.Time, flood, quiet, checks)
		r.Set(answered, float64(flood.answered.Count()+quiet.answered.Count())/(measured*r.Time).Seconds())
		r.Set(quietFailed, float64(quiet.failed))
		r.Set(priorityFailed, float64(checks.failed))
		return nil
	}
}

// changeCapacity offers one steady load, and counts the end of each of its last two phases.
func changeCapacity(r *harness.Round, clients []client) error {
	warm, judged := 2*r.Time, measured/3*r.Time
	phase := settled*r.Time + judged
	load := func(from, to time.Duration) *openLoop {
		rate := r.Count(2 * int(database().capacity))
		return &openLoop{call: clients[0].call(work, nil), rate: rate, timeout: patience, from: from, skip: to - judged, until: to}
	}
	restored := warm + phase + r.Time // the calls that are judged have left the queue by then
	halved, between, doubled := load(0, warm+phase), load(warm+phase, restored), load(restored, restored+phase)
	resized := make(chan error, 2)
	for at, size := range map[time.Duration]byte{warm: slots / 2, restored: slots} {
		time.AfterFunc(at, func() { resized <- clients[1].call(resize, []byte{size}).Once() })
	}
	offer(restored+phase, halved, between, doubled)
	r.Set(whileHalved, float64(halved.answered.Count())/judged.Seconds())
	r.Set(onceDoubled, float64(doubled.answered.Count())/judged.Seconds())
	return errors.Join(<-resized, <-resized)
}

func manyWaits(r *harness.Round, clients []client) error {
	return r.Calls(slices.Repeat([]harness.Call{clients[0].call(work, nil)}, r.Count(1000)))
}

func laterPolls(r *harness.Round, clients []client) error {
	if err := clients[0].call(work, nil).Once(); err != nil {
		return err
	}
	return longPolls(r, clients)
}

// longPolls times calls that each return only when all are running.
func longPolls(r *harness.Round, clients []client) error {
	polls, began := r.Count(5000), time.Now()
	request := binary.LittleEndian.AppendUint32(nil, uint32(polls))
	err := harness.Parallel(polls, func(i int) error { return clients[i%2].call(work, request).Once() })
	r.Set(allRunning, harness.Millis(time.Since(began)))
	return err
}
