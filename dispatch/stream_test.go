package dispatch_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
)

func counting(ctx context.Context, n int, out *dispatch.Sender[int]) error {
	for i := range n {
		if err := out.Send(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

func readAll(ctx context.Context, in *dispatch.Receiver[int]) (items []int, end error) {
	for {
		n, err := in.Recv(ctx)
		if err != nil {
			return items, err
		}
		items = append(items, n)
	}
}

func (r *rig) open(ctx context.Context, to dispatch.Target, n int) *dispatch.Receiver[int] {
	r.Helper()
	in, err := labCount.Open(ctx, to, n)
	require.NoError(r, err)
	return in
}

func TestAStreamDeliversItsItemsAndThenItsFinalError(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.pool(dispatch.Spec{}, labCount.Handle(func(ctx context.Context, n int, out *dispatch.Sender[int]) error {
			switch err := counting(ctx, n, out); n {
			case 2:
				return &quotaError{}
			case 3:
				panic("secret")
			default:
				return err
			}
		}))
		for n, want := range map[int]error{0: io.EOF, 3000: io.EOF, 2: &quotaError{}, 3: dispatch.Internal} {
			in := r.open(r.ctx, to, n)
			items, err := readAll(r.ctx, in)
			assert.Equal(r, upTo(n), items)
			assert.ErrorIs(r, err, want)
			_, again := in.Recv(r.ctx)
			assert.Equal(r, err, again)
		}
		assert.Zero(r, r.stats(s).Kept)
	})
}

func TestAStalledStreamHoldsUpNothingButItsProducer(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		sent, ended := make(chan int, 2000), make(chan error, 2)
		s, to := r.pool(dispatch.Spec{Handlers: 1}, labWork.Handle(echoInt),
			labCount.Handle(func(ctx context.Context, n int, out *dispatch.Sender[int]) (err error) {
				if n > 0 {
					return counting(ctx, n, out)
				}
				for err = out.Send(ctx, 0); err == nil; err = out.Send(ctx, 0) {
					sent <- 0
				}
				ended <- err
				return err
			}))
		ctx, leave := context.WithCancel(r.ctx)
		stalled := r.open(ctx, to, 0)
		time.Sleep(5 * time.Minute)
		assert.Len(r, arrived(sent), 1024)

		r.call(to, 1)
		items, _ := readAll(r.ctx, r.open(r.ctx, to, 2000))
		assert.Len(r, items, 2000)
		for range 256 {
			_, err := stalled.Recv(r.ctx)
			require.NoError(r, err)
		}
		assert.Len(r, arrived(sent), 256)

		leave()
		assert.ErrorIs(r, <-ended, context.Canceled)
		_, err := readAll(r.ctx, stalled)
		assert.ErrorIs(r, err, context.Canceled)
		assert.Zero(r, r.stats(s).Kept)
	})
}

func TestAServiceActorPushesWithoutWaiting(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		var kept *dispatch.Sender[int]
		_, to := r.single(dispatch.Spec{},
			labCount.HandleLater(func(_ context.Context, n int, out *dispatch.Sender[int]) error {
				if n < 0 {
					return dispatch.Denied
				}
				kept = out
				return nil
			}),
			labWork.Handle(func(_ context.Context, divisor int) (n int, err error) {
				for n = 0 / divisor; err == nil; n++ {
					err = kept.TrySend(n)
				}
				assert.ErrorIs(r, err, actor.ErrFull)
				kept.Close(&quotaError{})
				assert.ErrorIs(r, kept.TrySend(0), dispatch.Invalid)
				return n - 1, nil
			}))
		_, err := labCount.Open(r.ctx, to, -1)
		r.fails(err, dispatch.Denied, dispatch.Failed)

		in := r.open(r.ctx, to, 0)
		_, err = in.Recv(r.within(time.Second))
		assert.ErrorIs(r, err, context.DeadlineExceeded, "and the stream goes on")
		assert.Equal(r, 1024, r.call(to, 1))
		items, err := readAll(r.ctx, in)
		assert.Equal(r, upTo(1024), items)
		assert.ErrorIs(r, err, &quotaError{})

		in = r.open(r.ctx, to, 0)
		require.Error(r, <-r.begin(r.ctx, to, 0))
		_, err = in.Recv(r.ctx)
		r.fails(err, dispatch.Unavailable, dispatch.Unknown)
	})
}

func TestADuplexFlowsBothWays(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		ended := make(chan error, 1)
		_, to := r.pool(dispatch.Spec{}, labPipe.Handle(func(ctx context.Context, in *dispatch.Receiver[int], out *dispatch.Sender[int]) (err error) {
			defer func() { ended <- err }()
			for {
				n, err := in.Recv(ctx)
				switch {
				case errors.Is(err, io.EOF):
					return out.Send(ctx, 3000)
				case n < 0:
					return dispatch.Invalid
				case err == nil:
					err = out.Send(ctx, n)
				}
				if err != nil {
					return err
				}
			}
		}))
		open := func() (*dispatch.Sender[int], *dispatch.Receiver[int]) {
			out, in, err := labPipe.Open(r.ctx, to)
			require.NoError(r, err)
			return out, in
		}

		out, in := open()
		go func() { out.Close(counting(r.ctx, 3000, out)) }()
		items, err := readAll(r.ctx, in)
		assert.Equal(r, upTo(3001), items, "the service still sends after the caller's half has closed")
		assert.ErrorIs(r, err, io.EOF)
		assert.NoError(r, <-ended)

		unread, in := open()
		r.fails(counting(r.within(time.Second), 3000, unread), dispatch.DeadlineExceeded, dispatch.NotRun)
		assert.ErrorIs(r, unread.TrySend(0), actor.ErrFull)
		unread.Close(errors.New("enough"))
		assert.ErrorIs(r, <-ended, context.Canceled)
		_, err = readAll(r.ctx, in)
		assert.ErrorIs(r, err, dispatch.Canceled)

		refused, in := open()
		require.NoError(r, refused.Send(r.ctx, -1))
		synctest.Wait()
		r.fails(refused.Send(r.ctx, 0), dispatch.Invalid, dispatch.Failed)
		_, err = in.Recv(r.ctx)
		r.fails(err, dispatch.Invalid, dispatch.Failed)
	})
}

func TestAStreamOutlastsTheDefaultTimeoutButNotItsService(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.pool(dispatch.Spec{}, labCount.Handle(func(ctx context.Context, _ int, out *dispatch.Sender[int]) error {
			time.Sleep(2 * dispatch.DefaultTimeout)
			return counting(ctx, 1e9, out)
		}))
		in := r.open(r.ctx, to, 0)
		_, err := in.Recv(r.ctx)
		require.NoError(r, err)
		require.NoError(r, s.Shutdown(r.ctx))
		_, err = readAll(r.ctx, in)
		r.fails(err, dispatch.Unavailable, dispatch.Unknown)
	})
}

func TestAStreamsHandlerMayCallTheActorThatOpenedIt(t *testing.T) {
	onRig(t, false, func(r *rig) {
		var opener *dispatch.Service
		result := make(chan error, 1)
		feed, _ := r.pool(dispatch.Spec{}, labCount.Handle(func(ctx context.Context, _ int, _ *dispatch.Sender[int]) error {
			_, err := labWork.Call(ctx, opener, 0)
			result <- err
			return nil
		}))
		opener, _ = r.single(dispatch.Spec{}, labWork.Handle(func(ctx context.Context, n int) (_ int, err error) {
			if n > 0 {
				_, err = labCount.Open(ctx, feed, 0)
			}
			return 0, err
		}))
		r.send(opener, 1)
		assert.NoError(r, <-result)
	})
}

// notices watches who from an actor.
func (r *rig) notices(who actor.Watchable) <-chan error {
	heard := make(chan error, 2)
	_, err := actor.Spawn(r.sys, actor.Spec{}, func(c *actor.Context[int]) (actor.Receive[int], error) {
		c.Watch(who, func(_ context.Context, e actor.Ended) error { heard <- e.Err; return nil })
		return func(context.Context, int) error { return nil }, nil
	})
	require.NoError(r, err)
	return heard
}

func TestAMonitorEndsOnceAndAfterTheLastMessage(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		_, to := r.spawn(dispatch.Spec{}, func(in *dispatch.Instance) dispatch.Routes {
			return dispatch.Routes{labCount.HandleLater(func(ctx context.Context, n int, out *dispatch.Sender[int]) error {
				in.After(0, func(context.Context) error {
					out.Close(counting(ctx, n, out))
					return actor.Done
				})
				return nil
			})}
		})
		watch, err := dispatch.Monitor(r.ctx, to, lab)
		require.NoError(r, err)
		heard, in := r.notices(watch), r.open(r.ctx, to, 1000)
		var items []int
		for range 512 {
			n, err := in.Recv(r.ctx)
			require.NoError(r, err)
			items = append(items, n)
		}
		assert.NoError(r, <-heard)
		rest, err := readAll(r.within(0), in) // only what has already arrived
		assert.Equal(r, upTo(1000), append(items, rest...))
		assert.ErrorIs(r, err, io.EOF)
		assert.Empty(r, arrived(heard))

		_, err = dispatch.Monitor(r.ctx, to, lab)
		r.fails(err, dispatch.Unavailable, dispatch.NotRun)
	})
}

func TestAMonitorEndsWithItsContext(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		s, to := r.keyed(dispatch.Spec{}, summing)
		watch, err := dispatch.Monitor(r.within(time.Hour), to, lab)
		require.NoError(r, err)
		start := time.Now()
		assert.ErrorIs(r, <-r.notices(watch), context.DeadlineExceeded)
		assert.InDelta(r, 3600, time.Since(start).Seconds(), 4)
		assert.Zero(r, r.stats(s).Kept)
	})
}

func TestAMonitorReportsAnUnreachableService(t *testing.T) {
	for name, fault := range map[string]func(*conntest.Network){"cut": (*conntest.Network).Cut, "silent": (*conntest.Network).Silence} {
		t.Run(name, func(t *testing.T) {
			onRig(t, false, func(r *rig) {
				s, _ := r.pool(dispatch.Spec{}, labWork.Handle(echoInt))
				network := conntest.NewNetwork(r.T)
				srv, err := conn.Serve(r.sys, network.Listen("127.0.0.1:0"), conn.ServerConfig{}, s)
				require.NoError(r, err)
				peer, err := conn.Dial(r.sys, srv.Addr().String(), conn.ClientConfig{Dialer: network.Dial})
				require.NoError(r, err)
				watch, err := dispatch.Monitor(r.ctx, peer, lab)
				require.NoError(r, err)

				start := time.Now()
				fault(network)
				assert.ErrorIs(r, <-r.notices(watch), dispatch.Unavailable)
				assert.Less(r, time.Since(start), 15*time.Second)
			})
		})
	}
}
