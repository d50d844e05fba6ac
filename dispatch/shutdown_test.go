package dispatch_test

import (
	"context"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/transport"
)

func TestShutdownWaitsForAStreamWhileItMoves(t *testing.T) {
	for name, c := range map[string]struct {
		items int
		pause time.Duration
		took  time.Duration
		end   error
	}{
		"it finishes":   {items: 4, pause: 1500 * time.Millisecond, took: 6 * time.Second, end: io.EOF},
		"it never ends": {items: 1000, pause: 300 * time.Millisecond, took: 10 * time.Second, end: dispatch.Unavailable},
		"it is still":   {items: 2, pause: time.Minute, took: 2 * time.Second, end: dispatch.Unavailable},
	} {
		t.Run(name, func(t *testing.T) {
			nearAndFar(t, func(r *rig) {
				s, to := r.pool(dispatch.Spec{}, labCount.Handle(func(ctx context.Context, n int, out *dispatch.Sender[int]) (err error) {
					for i := 0; i < n && err == nil; i++ {
						err = out.Send(ctx, i)
						if err == nil {
							_, err = napping(ctx, int(c.pause.Milliseconds()))
						}
					}
					return err
				}))
				in, start := r.open(r.ctx, to, c.items), time.Now()
				synctest.Wait()
				require.NoError(r, s.Shutdown(r.ctx))
				assert.Equal(r, c.took, time.Since(start))
				_, err := readAll(r.ctx, in)
				assert.ErrorIs(r, err, c.end)
			})
		})
	}
}

func TestShutdownWaitsForTasksAndNotForTimers(t *testing.T) {
	for name, c := range map[string]struct {
		naps []int // each task starts when the one before has ended
		took time.Duration
		done []int
	}{
		"none":          {},
		"one":           {naps: []int{5000}, took: 5 * time.Second, done: []int{5000}},
		"a chain":       {naps: []int{3000, 4000}, took: 7 * time.Second, done: []int{3000, 4000}},
		"it never ends": {naps: []int{1e9}, took: 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			nearAndFar(t, func(r *rig) {
				done := make(chan int, len(c.naps))
				s, to := r.started(dispatch.Keyed(r.sys, dispatch.Spec{}, func(in *dispatch.Instance) (dispatch.Routes, error) {
					in.After(time.Hour, func(context.Context) error { return nil })
					return dispatch.Routes{labWork.Handle(func(context.Context, int) (int, error) {
						napInTurn(in, c.naps, done)
						return 0, nil
					})}, nil
				}, labWork))
				r.send(dispatch.Key(to, "k"), 0)
				start := time.Now()
				require.NoError(r, s.Shutdown(r.ctx))
				assert.Equal(r, c.took, time.Since(start))
				assert.Equal(r, c.done, arrived(done))
			})
		})
	}
}

func TestShutdownWaitsForNoTaskOfTheActorsOwn(t *testing.T) {
	endless := slices.Repeat([]int{300}, 1000)
	onRig(t, false, func(r *rig) {
		done := make(chan int, 1000)
		s, to := r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			napInTurn(in, endless, done)
			return dispatch.Routes{labWork.Handle(func(_ context.Context, n int) (int, error) {
				in.After(time.Millisecond, func(context.Context) error {
					napInTurn(in, endless, done)
					return nil
				})
				napInTurn(in, []int{n}, done)
				return 0, nil
			})}
		})
		r.call(to, 3000)
		start := time.Now()
		require.NoError(r, s.Shutdown(r.ctx))
		assert.Equal(r, 3*time.Second, time.Since(start))
	})
}

func TestShutdownDoesNotWaitForATaskThatReadsAStillStream(t *testing.T) {
	onRig(t, false, func(r *rig) {
		s, to := r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			return dispatch.Routes{labPipe.HandleLater(func(_ context.Context, items *dispatch.Receiver[int], _ *dispatch.Sender[int]) error {
				actor.Go(in.Scope, items.Recv, func(context.Context, int, error) error { return nil })
				return nil
			})}
		})
		_, _, err := labPipe.Open(r.ctx, to)
		require.NoError(r, err)
		start := time.Now()
		require.NoError(r, s.Shutdown(r.ctx))
		assert.LessOrEqual(r, time.Since(start), 2*time.Second)
	})
}

func napInTurn(in *dispatch.Instance, naps []int, done chan<- int) {
	if len(naps) == 0 {
		return
	}
	actor.Go(in.Scope,
		func(ctx context.Context) (int, error) { return napping(ctx, naps[0]) },
		func(_ context.Context, n int, err error) error {
			if err == nil {
				done <- n
				napInTurn(in, naps[1:], done)
			}
			return err
		})
}

func TestShutdownLetsATaskGiveTheReplyThatItWasStartedFor(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			return dispatch.Routes{labWork.HandleLater(func(ctx context.Context, n int, reply actor.Reply[int]) {
				actor.Go(in.Scope,
					func(context.Context) (int, error) { return napping(ctx, n) },
					func(_ context.Context, n int, err error) error {
						reply.Send(n)
						return err
					})
			})}
		})
		answer := r.begin(r.ctx, to, 5000)
		require.NoError(r, s.Shutdown(r.ctx))
		assert.NoError(r, <-answer)
	})
}

func TestOfAStuckHandlersSendsOnlyTheOneInHandIsInDoubt(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		gate, stuck := make(chan struct{}), make(chan struct{})
		defer close(stuck)
		s, to := r.single(dispatch.Spec{}, gated(gate), labWork.Handle(func(_ context.Context, n int) (int, error) {
			if n == 3 {
				<-stuck
			}
			return n, nil
		}))
		for range 32 {
			r.call(to, 0)
		}
		require.NoError(r, labPeek.Send(r.ctx, to, 0))
		synctest.Wait()
		r.send(to, upTo(6)...)
		synctest.Wait()
		close(gate)
		synctest.Wait() // they make one batch, which is too young to have been recalled
		require.Error(r, s.Stop(r.ctx))

		assert.Equal(r, map[int]dispatch.Outcome{3: dispatch.Unknown, 4: dispatch.NotRun, 5: dispatch.NotRun}, r.outcomes())
	})
}

func TestStopStartsNoFurtherCallOfABatch(t *testing.T) {
	for range 20 {
		onRig(t, false, func(r *rig) {
			gate, seen := make(chan struct{}), make(chan int, 200)
			s, to := r.single(dispatch.Spec{}, gated(gate), labWork.Handle(func(ctx context.Context, n int) (int, error) {
				if n > 0 {
					seen <- n
					<-ctx.Done()
				}
				return n, nil
			}))
			for range 32 {
				r.call(to, 0)
			}
			require.NoError(r, labPeek.Send(r.ctx, to, 0))
			r.begin(r.ctx, to, 1)
			second := r.begin(r.ctx, to, 2)
			for range 198 { // the first call returns while these are being cancelled
				r.begin(r.ctx, to, 3)
			}
			close(gate)
			synctest.Wait() // they make one batch, which is too young to have been recalled
			require.NoError(r, s.Stop(r.ctx))
			r.fails(<-second, dispatch.Unavailable, dispatch.NotRun)
			assert.Equal(r, []int{1}, arrived(seen))
		})
	}
}

// heldContext stops a sender after it has taken its permit, at the second time that it is asked for its error.
type heldContext struct {
	context.Context
	looks   *int
	release chan struct{}
}

func (c heldContext) Err() error {
	*c.looks++
	if *c.looks == 2 {
		<-c.release
	}
	return nil
}

func TestShutdownWaitsForASendThatIsOnItsWay(t *testing.T) {
	onRig(t, false, func(r *rig) {
		seen := make(chan int, 1)
		s, _ := r.single(dispatch.Spec{}, recording(seen, echoInt))
		ctx, sent, ended := heldContext{r.ctx, new(int), make(chan struct{})}, make(chan error, 1), make(chan error, 1)
		go func() { sent <- labWork.Send(ctx, s, 7) }()
		require.Empty(r, arrived(sent))
		go func() { ended <- s.Shutdown(r.ctx) }()
		assert.Empty(r, arrived(ended))
		close(ctx.release)
		assert.NoError(r, <-sent)
		assert.NoError(r, <-ended)
		assert.Equal(r, []int{7}, arrived(seen))
	})
}

// wire stands in for a connection, to submit what a real one would only in a race.
type wire struct {
	transport.Outlet
	session   *transport.Session
	service   *dispatch.Service
	endpoint  bridge.Endpoint
	completed chan *transport.Request
	reserve   func(context.Context) error
}

func (r *rig) wire(s *dispatch.Service) *wire {
	table, err := bridge.NewTable(s)
	require.NoError(r, err)
	w := &wire{service: s, endpoint: table.Endpoints()[0], completed: make(chan *transport.Request, 100)}
	w.session = bridge.NewSession(w, dispatch.Peer{}, "client")
	return w
}

func (w *wire) Buffer(int) []byte { return nil }

func (w *wire) Reserve(ctx context.Context, _ *transport.Request, decoded, reply int) (int, error) {
	if w.reserve == nil {
		return decoded + reply, nil
	}
	return decoded + reply, w.reserve(ctx)
}

func (w *wire) Complete(requests transport.Requests) {
	for r := requests.Pop(); r != nil; r = requests.Pop() {
		w.completed <- r
	}
}

func blankRequest() *transport.Request {
	blank := bridge.NewRequests(1)
	return blank.Pop()
}

// request returns one for the service's first method, with n, which is below 24, as its body.
func (w *wire) request(kind codec.Kind, n byte) *transport.Request {
	r := blankRequest()
	w.session.Prepare(r, w.endpoint, &codec.Frame{Kind: kind, Key: "k", Body: []byte{n}}, 0, time.Now())
	return r
}

func (w *wire) submit(all ...*transport.Request) {
	var requests transport.Requests
	for _, r := range all {
		requests.Push(r)
	}
	bridge.Submit(w.service, requests)
}

func TestACallThatCrossesAShutdownIsRefusedAndASendIsNot(t *testing.T) {
	onRig(t, false, func(r *rig) {
		seen := make(chan int, 3)
		s, _ := r.single(dispatch.Spec{}, recording(seen, napping))
		w := r.wire(s)
		r.send(s, 1000)
		go func() { assert.NoError(r, s.Shutdown(r.ctx)) }()
		synctest.Wait()
		w.submit(w.request(codec.Call, 1), w.request(codec.Send, 2))
		r.fails(bridge.FromFault((<-w.completed).Fault), dispatch.Unavailable, dispatch.NotRun)
		<-s.Done()
		assert.Equal(r, []int{1000, 2}, arrived(seen))
	})
}

func TestASendThatComesAfterTheEndIsADeadLetterThatDidNotRun(t *testing.T) {
	onRig(t, false, func(r *rig) {
		s, _ := r.single(dispatch.Spec{}, labWork.Handle(echoInt))
		w := r.wire(s)
		require.NoError(r, s.Stop(r.ctx))
		w.submit(w.session.Notice(false), w.request(codec.Send, 2))
		assert.Len(r, arrived(w.completed), 1)
		assert.Equal(r, 2, r.requestIn(<-r.letters))
		r.fails(<-r.causes, dispatch.Unavailable, dispatch.NotRun)
	})
}

func TestTheCallsOfAnUnwritableSocketWaitForItsNoticeAndHoldUpNoOther(t *testing.T) {
	onRig(t, false, func(r *rig) {
		s, to := r.single(dispatch.Spec{}, labWork.Handle(echoInt))
		w := r.wire(s)
		w.submit(w.session.Notice(false), w.request(codec.Call, 1), w.request(codec.Call, 2))
		r.call(to, 0)
		time.Sleep(time.Minute)
		assert.Empty(r, arrived(w.completed))
		w.submit(w.session.Notice(true))
		assert.Len(r, arrived(w.completed), 2)
	})
}

// endingContext has ended from the second time that it is asked on.
type endingContext struct {
	context.Context
	looks *int
}

func (c endingContext) Err() error {
	*c.looks++
	if *c.looks < 2 {
		return nil
	}
	return context.Canceled
}

func TestASendThatFailsGivesItsPlaceBack(t *testing.T) {
	onRig(t, false, func(r *rig) {
		s, _ := r.single(dispatch.Spec{Queue: 1}, labWork.Handle(echoInt))
		start := time.Now()
		for range 1000 {
			r.fails(labWork.Send(endingContext{r.ctx, new(int)}, s, 0), dispatch.Canceled, dispatch.NotRun)
		}
		r.send(s, 1, 2)
		require.NoError(r, s.Shutdown(r.ctx))
		assert.Zero(r, time.Since(start))
	})
}
