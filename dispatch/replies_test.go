package dispatch_test

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// Emit takes the frame that says that a watch is open.
func (*wire) Emit(codec.Frame) {}

func (*wire) MaxBody() int { return 1 << 20 }

// watch fills a blank request with the opening of a monitor.
func (r *rig) watch(w *wire, blank *transport.Request) *transport.Request {
	table, err := bridge.NewTable(w.service)
	require.NoError(r, err)
	all := table.Endpoints()
	w.session.Prepare(blank, all[slices.IndexFunc(all, bridge.Endpoint.Builtin)], &codec.Frame{Kind: codec.Open}, 0, time.Now())
	return blank
}

// crowd answers many connections at once.
func (r *rig) crowd(s *dispatch.Service) {
	r.warmUp(s)
	var wires []*wire
	var calls []*transport.Request
	for range 20 {
		w := r.wire(s)
		wires, calls = append(wires, w), append(calls, w.request(codec.Call, 1))
	}
	wires[0].submit(calls...)
	for i, w := range wires {
		require.Same(r, calls[i], <-w.completed)
	}
}

func TestRepliesThatWaitForAConnectionArriveOnceAndBeforeTheNoticeOfTheEnd(t *testing.T) {
	for name, end := range map[string]func(*dispatch.Service, context.Context) error{
		"Stop":     (*dispatch.Service).Stop,
		"Shutdown": (*dispatch.Service).Shutdown,
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, false, func(r *rig) {
				s, _ := r.single(dispatch.Spec{}, labWork.Handle(echoInt))
				r.crowd(s) // from now on a router takes the replies, and the dispatcher does not wait
				w := r.wire(s)
				w.completed = make(chan *transport.Request) // the connection is slow
				watch := r.watch(w, blankRequest())
				w.submit(watch)
				var want []*transport.Request
				for n := range byte(10) {
					want = append(want, w.request(codec.Call, n))
					w.submit(want[n])
					synctest.Wait()
				}
				go func() { assert.NoError(r, end(s, r.ctx)) }()
				for i, request := range append(want, watch) {
					synctest.Wait()
					require.Same(r, request, <-w.completed, i)
					assert.Nil(r, request.Fault, i)
				}
				<-s.Done()
			})
		})
	}
}

func TestALongRequestDoesNotKeepTheStateOfItsNeighboursKey(t *testing.T) {
	onRig(t, false, func(r *rig) {
		states := make(chan weak.Pointer[[1024]int], 1)
		s, _ := r.started(dispatch.Keyed(r.sys, dispatch.Spec{Idle: time.Second}, func(*dispatch.Instance) (dispatch.Routes, error) {
			state := new([1024]int)
			states <- weak.Make(state)
			return dispatch.Routes{labWork.Handle(func(_ context.Context, n int) (int, error) {
				state[n]++
				return state[n], nil
			})}, nil
		}, labWork))
		w, blank := r.wire(s), bridge.NewRequests(2)
		call := blank.Pop()
		w.session.Prepare(call, w.endpoint, &codec.Frame{Kind: codec.Call, Key: "k", Body: []byte{1}}, 0, time.Now())
		w.submit(call, r.watch(w, blank.Pop()))
		require.Nil(r, (<-w.completed).Fault)
		time.Sleep(time.Minute)
		runtime.GC()
		assert.True(r, (<-states).Value() == nil, "the state is still in memory")
	})
}
