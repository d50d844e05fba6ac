package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
)

// One goroutine sends in bursts. Now and then a send fails, crashes, is slow, or ends its
// actor. At any point the service restarts, and then it shuts down or stops.
func TestEverySendOfABurstRunsOnceOrIsADeadLetter(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run := func(r *rig) { r.bursts(seed) }
			if seed%2 == 0 {
				inARow(t, run)
			} else {
				onRig(t, false, run)
			}
		})
	}
}

func (r *rig) bursts(seed uint64) {
	const count = 1000
	dice := rand.New(rand.NewPCG(seed, 0))
	kind, stops, restartAt, endAt := dice.IntN(3), dice.IntN(2) == 0, dice.IntN(count), count/2+dice.IntN(count/2)
	pooled, keyed := kind == 0, kind == 2
	ran, restartNow, endNow := make(chan int, 2*count), make(chan struct{}), make(chan struct{})
	route := func(in *dispatch.Instance) dispatch.Route {
		return recording(ran, func(ctx context.Context, n int) (int, error) {
			if n < 0 {
				return n, nil
			}
			if n == restartAt {
				close(restartNow)
			}
			if n == endAt {
				close(endNow)
			}
			go func() { assert.True(r, dispatch.InfoOf(ctx).OneWay); <-ctx.Done() }() // the context outlives the send
			switch fate := rand.New(rand.NewPCG(seed, uint64(n+1))).IntN(200); {
			case fate == 0:
				panic("by chance")
			case fate == 1:
				return 0, errors.New("by chance")
			case fate < 6:
				time.Sleep(time.Duration(fate-1) * 250 * time.Microsecond) // round the time of a recall
			case fate == 6 && keyed:
				in.End()
			case fate == 7 && !pooled:
				in.After(0, func(context.Context) error { return errors.New("by chance") })
			}
			return n, nil
		})
	}
	sup, restart := r.team()
	spec := dispatch.Spec{Queue: 1 + dice.IntN(400), Handlers: 4}
	init := func(in *dispatch.Instance) (dispatch.Routes, error) { return dispatch.Routes{route(in)}, nil } //nolint:unparam // Spawn and Keyed fix its type.
	s, _ := r.started([]func() (*dispatch.Service, error){
		func() (*dispatch.Service, error) { return dispatch.Pool(sup, spec, route(nil)) },
		func() (*dispatch.Service, error) { return dispatch.Spawn(sup, spec, init) },
		func() (*dispatch.Service, error) { return dispatch.Keyed(sup, spec, init, labWork) },
	}[kind]())
	to := dispatch.Key(s, "k")
	r.warmUp(to)

	accepted := make(chan int, 1)
	go func() {
		n := 0
		for ; n < count && labWork.Send(r.ctx, to, n) == nil; n++ {
			if dice.IntN(30) == 0 {
				time.Sleep(time.Duration(dice.IntN(8)) * 250 * time.Microsecond)
			}
		}
		accepted <- n
	}()
	<-restartNow
	restart()
	<-endNow
	if stops {
		require.NoError(r, s.Stop(r.ctx))
	} else {
		require.NoError(r, s.Shutdown(r.within(time.Minute)))
	}
	want := upTo(<-accepted)
	synctest.Wait()

	got, letters := sent(ran), arrived(r.letters)
	assert.True(r, pooled || slices.IsSorted(got), "out of order")
	assert.True(r, stops || len(letters) == 0, "a Shutdown delivers all")
	for _, letter := range letters {
		got = append(got, r.requestIn(letter))
		assert.Equal(r, dispatch.NotRun, dispatch.OutcomeOf(<-r.causes))
	}
	slices.Sort(got)
	assert.Equal(r, want, got)
}
