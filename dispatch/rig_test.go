package dispatch_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	lab      = dispatch.Protocol{Name: "Lab", Version: 1}
	labWork  = dispatch.NewMethod[int, int](lab, "work")
	labPeek  = dispatch.NewMethod[int, int](lab, "peek")
	labCount = dispatch.NewStream[int, int](lab, "count")
	labPipe  = dispatch.NewDuplex[int, int](lab, "pipe")
)

// rig is a system on fake time, and the way by which a test reaches its services.
type rig struct {
	*testing.T
	ctx     context.Context
	sys     *actor.System
	far     bool
	letters chan dispatch.Letter
	causes  chan error // of the letters, in the same order
}

// nearAndFar runs test once in process, and once through a client and a server.
func nearAndFar(t *testing.T, test func(*rig)) {
	t.Run("near", func(t *testing.T) { onRig(t, false, test) })
	t.Run("far", func(t *testing.T) { onRig(t, true, test) })
}

func onRig(t *testing.T, far bool, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, ctx: t.Context(), far: far, letters: make(chan dispatch.Letter, 1<<14), causes: make(chan error, 1<<14)}
		r.sys = actor.NewSystem(actor.Config{Logger: new(zerolog.Nop()), Observe: func(e actor.Event) {
			if letter, ok := e.Message.(dispatch.Letter); ok {
				r.causes <- e.Err
				r.letters <- letter
			}
		}})
		defer func() { assert.NoError(t, r.sys.Stop(context.Background())) }()
		test(r)
	})
}

func (r *rig) reach(services ...*dispatch.Service) dispatch.Target {
	if r.far {
		return conntest.Remote(r.T, r.sys, services...)
	}
	return services[0]
}

func (r *rig) started(s *dispatch.Service, err error) (*dispatch.Service, dispatch.Target) {
	r.Helper()
	require.NoError(r, err)
	return s, r.reach(s)
}

func (r *rig) pool(spec dispatch.Spec, routes ...dispatch.Route) (*dispatch.Service, dispatch.Target) {
	return r.started(dispatch.Pool(r.sys, spec, routes...))
}

// single starts a service actor whose state, if any, outlives its crashes.
func (r *rig) single(spec dispatch.Spec, routes ...dispatch.Route) (*dispatch.Service, dispatch.Target) {
	return r.spawn(spec, func(*dispatch.Instance) dispatch.Routes { return routes })
}

func (r *rig) spawn(spec dispatch.Spec, init func(*dispatch.Instance) dispatch.Routes) (*dispatch.Service, dispatch.Target) {
	return r.started(dispatch.Spawn(r.sys, spec, func(in *dispatch.Instance) (dispatch.Routes, error) { return init(in), nil }))
}

func (r *rig) call(to dispatch.Target, n int) int {
	r.Helper()
	res, err := labWork.Call(r.ctx, to, n)
	require.NoError(r, err)
	return res
}

func (r *rig) send(to dispatch.Target, ns ...int) {
	r.Helper()
	for _, n := range ns {
		require.NoError(r, labWork.Send(r.ctx, to, n))
	}
}

// begin starts a call, and lets it get as far as it can.
func (r *rig) begin(ctx context.Context, to dispatch.Target, n int) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := labWork.Call(ctx, to, n)
		done <- err
	}()
	synctest.Wait()
	return done
}

func (r *rig) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, d)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) stats(s *dispatch.Service) dispatch.Stats {
	r.Helper()
	synctest.Wait()
	stats, err := s.Stats(r.within(time.Second))
	require.NoError(r, err)
	return stats
}

func (r *rig) fails(err error, code dispatch.Code, outcome dispatch.Outcome) {
	r.Helper()
	require.ErrorIs(r, err, code)
	require.Equal(r, outcome, dispatch.OutcomeOf(err), "%v", err)
}

// requestIn returns the request of a dead letter.
func (r *rig) requestIn(letter dispatch.Letter) int {
	n, local := letter.Request.(*int)
	if !local {
		require.NoError(r, codec.CBOR.Decode(letter.Request.([]byte), &n))
	}
	return *n
}

// arrived returns what ch holds once everything has come to rest.
func arrived[T any](ch <-chan T) (all []T) {
	for synctest.Wait(); len(ch) > 0; {
		all = append(all, <-ch)
	}
	return all
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

func echoInt(_ context.Context, n int) (int, error) { return n, nil }

// napping sleeps for n milliseconds, or until its context ends.
func napping(ctx context.Context, n int) (int, error) {
	select {
	case <-time.After(time.Duration(n) * time.Millisecond):
		return n, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func recording(seen chan<- int, then func(context.Context, int) (int, error)) dispatch.Route {
	return labWork.Handle(func(ctx context.Context, n int) (int, error) {
		seen <- n
		return then(ctx, n)
	})
}
