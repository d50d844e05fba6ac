package cluster_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

var (
	firstSeed = flag.Uint64("cluster.seed", 1, "the first seed of the simulation")
	seedCount = flag.Uint64("cluster.seeds", 4, "how many seeds to simulate")
)

// simulation is three nodes and their callers, with one fault after another.
type simulation struct {
	*world
	random     *rand.Rand
	slots      [3]atomic.Pointer[slot]
	callers    []*links
	plainLinks *links // one of callers
	history    *history
	owners     owners
}

type slot struct {
	*node
	direct dispatch.Target
	plain  dispatch.Target // a client that knows nothing of shards, and repeats calls as by default
}

type fault func(s *simulation, i int)

var allFaults = []fault{
	(*simulation).crash, (*simulation).restart, (*simulation).freeze, (*simulation).depose, (*simulation).cutOneWay,
	(*simulation).holdAcks, (*simulation).stopStore, (*simulation).loseAcks, (*simulation).delayCommits,
	(*simulation).partition, (*simulation).stallStore, (*simulation).breakConnections,
}

func (s *simulation) fill(i int) {
	n := s.prepare()
	n.store.Store = witnessed{n.store.Store, &s.owners, n.address}
	require.NoError(s, cluster.Join(s.Context(), n.sys, n.service, n.address))
	plain, err := conn.Dial(newSystem(s), n.address, conn.ClientConfig{Dialer: s.plainLinks.dial})
	require.NoError(s, err)
	s.slots[i].Store(&slot{n, s.direct(n), plain})
}

func (s *simulation) pause() { time.Sleep(time.Duration(s.random.IntN(2500)) * time.Millisecond) }

func (s *simulation) crash(i int) {
	s.kill(s.slots[i].Load().node)
	s.fill(i)
}

func (s *simulation) restart(i int) {
	require.NoError(s, s.slots[i].Load().sys.Shutdown(s.Context()))
	s.fill(i)
}

func (s *simulation) freeze(i int) {
	n := s.slots[i].Load()
	n.isolate()
	s.pause()
	n.heal()
}

// depose has a healthy node evicted without its knowledge. Only direct callers still reach it.
func (s *simulation) depose(i int) {
	n := s.slots[i].Load()
	all := slices.Clone(s.callers)
	for j := range s.slots {
		all = append(all, s.slots[j].Load().links)
	}
	n.links.set("", repliesLost)
	for _, l := range all {
		l.set(n.address, refused)
	}
	ctx, cancel := context.WithTimeout(s.Context(), 300*time.Millisecond)
	defer cancel()
	s.history.play(ctx, rand.New(rand.NewPCG(s.random.Uint64(), 0)), func() dispatch.Target { return n.direct }, true, time.Millisecond)
	for _, l := range all {
		l.set(n.address, linkWorks)
	}
	n.heal()
}

func (s *simulation) cutOneWay(i int) {
	caller, address := s.callers[s.random.IntN(len(s.callers))], s.slots[i].Load().address
	caller.set(address, requestsLost+linkFault(s.random.IntN(2)))
	s.pause()
	caller.set(address, linkWorks)
}

// partition parts a node from its peers, while the store and all callers still reach it.
func (s *simulation) partition(i int) {
	n := s.slots[i].Load()
	set := func(fault linkFault) {
		n.links.set("", fault)
		for j := range s.slots {
			s.slots[j].Load().links.set(n.address, fault)
		}
	}
	set(requestsLost + linkFault(s.random.IntN(3)))
	time.Sleep(time.Second)
	s.pause()
	set(linkWorks)
}

// breakConnections again and again cuts those of a node to its peers, or those of plain callers,
// so that calls are repeated on either side of a node that forwards them.
func (s *simulation) breakConnections(i int) {
	for range 40 {
		l := []*links{s.plainLinks, s.slots[i].Load().links}[s.random.IntN(2)]
		l.set("", refused)
		l.set("", linkWorks)
		time.Sleep(time.Duration(s.random.IntN(50_000)) * time.Microsecond)
	}
}

// holdAcks lets a commit land whose node never hears of it.
func (s *simulation) holdAcks(i int) {
	s.slots[i].Load().store.set(acksAreHeld)
	time.Sleep(200 * time.Millisecond)
	s.crash(i)
}

func (s *simulation) loseAcks(i int)     { s.troubleStore(i, acksAreLost) }
func (s *simulation) delayCommits(i int) { s.troubleStore(i, commitsAreLate) }

func (s *simulation) troubleStore(i int, fault storeFault) {
	n := s.slots[i].Load()
	n.store.set(fault)
	time.Sleep(time.Second)
	s.pause()
	n.heal()
}

func (s *simulation) stopStore(int)  { s.troubleAllStores(storeFails, 0) }
func (s *simulation) stallStore(int) { s.troubleAllStores(storeHangs, 3*time.Second) } // at times beyond a commit's time-out

func (s *simulation) troubleAllStores(fault storeFault, atLeast time.Duration) {
	for i := range s.slots {
		s.slots[i].Load().store.set(fault)
	}
	time.Sleep(atLeast)
	s.pause()
	for i := range s.slots {
		s.slots[i].Load().heal()
	}
}

// simulate returns what was wrong with the history. The seed fixes the faults and each
// caller's choices, and the scheduler the rest.
func simulate(w *world, seed uint64, faults []fault) error {
	s := &simulation{world: w, random: rand.New(rand.NewPCG(seed, 0)), plainLinks: &links{next: w.network.Dial}}
	s.callers = []*links{s.plainLinks}
	for i := range s.slots {
		s.fill(i)
	}
	h := newHistory(12)
	s.history = h
	ctx, stop := context.WithCancel(w.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	var streams uint64
	play := func(onlyReads bool, target func() dispatch.Target) {
		streams++
		random := rand.New(rand.NewPCG(seed, streams))
		callers.Go(func() { h.play(ctx, random, target, onlyReads, 60*time.Millisecond) })
	}
	for i := range s.slots {
		proxy, links := w.lookup(s.slots[0].Load().node, s.slots[1].Load().node, s.slots[2].Load().node)
		s.callers = append(s.callers, links)
		play(false, func() dispatch.Target { return proxy })
		play(false, func() dispatch.Target { return proxy })
		play(false, func() dispatch.Target { return s.slots[i].Load().service })
		play(true, func() dispatch.Target { return s.slots[i].Load().direct })
		play(false, func() dispatch.Target { return s.slots[i].Load().plain })
	}

	for _, f := range s.random.Perm(len(faults)) {
		time.Sleep(700 * time.Millisecond)
		faults[f](s, s.random.IntN(len(s.slots)))
	}
	time.Sleep(time.Second)
	stop()
	callers.Wait()
	time.Sleep(3 * time.Second) // for late commits
	w.Log(h.outcomes())
	require.Greater(w, h.outcomes()[dispatch.Succeeded], 100)
	return errors.Join(h.check(s.plain(s.slots[0].Load().node)), s.owners.check())
}

// The fault run calls this test by its name, once for each seed.
func TestHistoriesAreLinearizableThroughFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(w *world) { assert.NoError(w, simulate(w, seed, allFaults)) })
		})
	}
}

// Each of these stores takes one safeguard away from its node. The simulation must
// notice, or it would prove nothing.
func TestTheSimulationNoticesAMissingSafeguard(t *testing.T) {
	for name, c := range map[string]struct {
		wrap  func(cluster.Store) cluster.Store
		fault fault
		says  string // how a line of the problem starts
	}{
		"the read check":          {func(s cluster.Store) cluster.Store { return &withoutReadCheck{Store: s} }, (*simulation).depose, "key "},
		"the fence":               {func(s cluster.Store) cluster.Store { return withoutFence{s} }, (*simulation).delayCommits, "key "},
		"the fence, at the store": {func(s cluster.Store) cluster.Store { return withoutFence{s} }, (*simulation).delayCommits, "two owners"},
		"the receipts":            {func(s cluster.Store) cluster.Store { return withoutReceipts{s} }, (*simulation).holdAcks, "key "},
	} {
		t.Run(name, func(t *testing.T) {
			var problem error
			noticed := func() bool { return strings.Contains(fmt.Sprint("\n", problem), "\n"+c.says) }
			for seed := uint64(1); !noticed() && seed <= 200; seed++ {
				inWorld(t, func(w *world) {
					w.wrap = c.wrap
					problem = simulate(w, seed, slices.Repeat([]fault{c.fault}, 3))
				})
			}
			require.True(t, noticed(), "%v", problem)
			t.Log(problem)
		})
	}
}

func isNodeRow(key string) bool { return strings.Contains(key, "/node/") }

// withoutReadCheck tells a node that its row is as it last wrote it.
type withoutReadCheck struct {
	cluster.Store
	last sync.Map
}

func (s *withoutReadCheck) Commit(ctx context.Context, writes []cluster.Write) error {
	err := s.Store.Commit(ctx, writes)
	if w := writes[len(writes)-1]; err == nil && isNodeRow(w.Key) {
		s.last.Store(w.Key, w.Value)
	}
	return err
}

func (s *withoutReadCheck) Get(ctx context.Context, keys []string) ([][]byte, error) {
	values, err := s.Store.Get(ctx, keys)
	if last, ok := s.last.Load(keys[len(keys)-1]); ok && err == nil && values[len(keys)-1] == nil {
		values[len(keys)-1] = last.([]byte)
	}
	return values, err
}

// withoutFence writes records whatever has become of the node's row.
type withoutFence struct{ cluster.Store }

func (s withoutFence) Commit(ctx context.Context, writes []cluster.Write) error {
	if strings.Contains(writes[0].Key, "/key/") {
		_ = s.Store.Commit(context.WithoutCancel(ctx), writes[:len(writes)-1])
	}
	return s.Store.Commit(ctx, writes)
}

// withoutReceipts stores records without them.
type withoutReceipts struct{ cluster.Store }

func (s withoutReceipts) Commit(ctx context.Context, writes []cluster.Write) error {
	writes = slices.Clone(writes)
	for i, w := range writes {
		var fields map[string]cbor.RawMessage
		if strings.Contains(w.Key, "/key/") && cbor.Unmarshal(w.Value, &fields) == nil {
			delete(fields, "receipts")
			writes[i].Value, _ = cbor.Marshal(fields)
		}
	}
	return s.Store.Commit(ctx, writes)
}
