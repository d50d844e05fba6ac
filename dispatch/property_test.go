package dispatch_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Callers mix calls and sends to handlers that are slow, fail and crash, in a
// service that restarts and then ends.
func TestEveryRequestRunsOnceOrIsAccountedFor(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			nearAndFar(t, func(r *rig) { r.churn(seed) })
		})
	}
}

const churnCallers, churnRequests = 4, 100

type attempt struct {
	id     int
	oneWay bool
	err    error
}

func always(routes ...dispatch.Route) func(*dispatch.Instance) (dispatch.Routes, error) {
	return func(*dispatch.Instance) (dispatch.Routes, error) { return routes, nil }
}

func (r *rig) churn(seed uint64) {
	ran := make(chan int, 2*churnCallers*churnRequests)
	route := labWork.HandleLater(func(_ context.Context, id int, reply actor.Reply[int]) {
		ran <- id
		switch rand.New(rand.NewPCG(seed, uint64(id))).IntN(12) {
		case 0:
			panic("by chance")
		case 1:
			reply.Fail(dispatch.Errorf(dispatch.Overloaded, dispatch.NotRun, "further on"))
		case 2:
			time.AfterFunc(time.Millisecond, func() { reply.Send(id) })
		case 3:
			time.Sleep(2 * time.Millisecond)
			fallthrough
		default:
			reply.Send(id)
		}
	})
	sup, restart := r.team()
	spec := dispatch.Spec{Queue: 16, Handlers: 2, Idle: time.Millisecond}
	init := always(route)
	s, to := r.started([]func() (*dispatch.Service, error){
		func() (*dispatch.Service, error) { return dispatch.Pool(sup, spec, route) },
		func() (*dispatch.Service, error) { return dispatch.Spawn(sup, spec, init) },
		func() (*dispatch.Service, error) { return dispatch.Keyed(sup, spec, init, labWork) },
	}[seed%3]())

	attempts := make(chan attempt)
	for caller := range churnCallers {
		go func() {
			dice := rand.New(rand.NewPCG(seed, uint64(caller)<<32))
			to := dispatch.Key(to, strconv.Itoa(caller%3))
			var mine []attempt
			for i := range churnRequests {
				a := attempt{id: caller*churnRequests + i, oneWay: dice.IntN(3) > 0}
				ctx, cancel := context.WithTimeout(r.ctx, time.Duration(1+dice.IntN(8))*time.Millisecond)
				if a.oneWay {
					a.err = labWork.Send(ctx, to, a.id)
				} else if got, err := labWork.Call(ctx, to, a.id); err != nil {
					a.err = err
				} else {
					assert.Equal(r, a.id, got)
				}
				cancel()
				mine = append(mine, a)
			}
			for _, a := range mine {
				attempts <- a
			}
		}()
	}
	dice := rand.New(rand.NewPCG(seed, seed))
	time.Sleep(time.Duration(dice.IntN(20)) * time.Millisecond)
	restart()
	time.Sleep(time.Duration(dice.IntN(60)) * time.Millisecond)
	if seed%2 == 0 {
		require.NoError(r, s.Stop(r.ctx))
	} else {
		require.NoError(r, s.Shutdown(r.ctx))
	}
	var all []attempt
	for range churnCallers * churnRequests {
		all = append(all, <-attempts)
	}
	time.Sleep(time.Second)
	require.NoError(r, r.sys.Shutdown(r.ctx))
	synctest.Wait()
	r.audit(all, arrived(ran), seed%3 != 0)
}

func (r *rig) audit(all []attempt, ran []int, ordered bool) {
	runs, dead, next := map[int]int{}, map[int]int{}, [churnCallers]int{}
	for _, id := range ran {
		runs[id]++
		if caller := id / churnRequests; ordered {
			assert.GreaterOrEqual(r, id, next[caller], "out of order")
			next[caller] = id + 1
		}
	}
	for _, letter := range arrived(r.letters) {
		dead[r.requestIn(letter)]++
		assert.Equal(r, dispatch.NotRun, dispatch.OutcomeOf(<-r.causes))
	}
	for _, a := range all {
		switch outcome := dispatch.OutcomeOf(a.err); {
		case outcome == dispatch.NotRun:
			assert.Zero(r, runs[a.id]+dead[a.id], "%+v", a)
		case outcome == dispatch.Unknown:
			assert.LessOrEqual(r, runs[a.id], 1, "%+v", a)
		case a.oneWay:
			assert.Equal(r, 1, runs[a.id]+dead[a.id], "%+v", a)
		default:
			assert.Equal(r, 1, runs[a.id], "%+v", a)
		}
	}
}
