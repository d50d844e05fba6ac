package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestAnErrorHidesEOFAndKeepsTheRestOfItsCause(t *testing.T) {
	cause := &net.OpError{Op: "read", Err: errors.Join(io.EOF, net.ErrClosed)}
	err := dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown, "lost: %w", cause)
	assert.NotErrorIs(t, err, io.EOF)
	assert.ErrorIs(t, err, net.ErrClosed)
	found, _ := errors.AsType[*net.OpError](err)
	assert.Same(t, cause, found)
}

func TestOnlyACleanEndMatchesEOF(t *testing.T) {
	nearAndFar(t, func(r *rig) {
		_, to := r.pool(dispatch.Spec{}, labCount.Handle(func(ctx context.Context, n int, _ *dispatch.Sender[int]) error {
			if n > 0 {
				<-ctx.Done()
			}
			return io.EOF
		}))
		_, err := readAll(r.ctx, r.open(r.ctx, to, 0))
		assert.NotErrorIs(r, err, io.EOF, "a handler's error")

		ctx, cancel := context.WithCancelCause(r.ctx)
		in := r.open(ctx, to, 1)
		cancel(io.EOF)
		_, err = in.Recv(r.ctx)
		assert.NotErrorIs(r, err, io.EOF, "a context's cause")

		_, err = labWork.Call(r.ctx, dispatch.Intercept(to, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
			return errors.Join(io.EOF, next.Do(ctx, call))
		}), 0)
		r.fails(err, dispatch.UnknownMethod, dispatch.NotRun)
		assert.NotErrorIs(r, err, io.EOF, "an interceptor's error")
	})
}

func TestALostConnectionIsNotTheCleanEndOfAStream(t *testing.T) {
	onRig(t, false, func(r *rig) {
		s, _ := r.pool(dispatch.Spec{}, labPipe.HandleLater(func(context.Context, *dispatch.Receiver[int], *dispatch.Sender[int]) error { return nil }))
		network := conntest.NewNetwork(r.T)
		srv, err := conn.Serve(r.sys, network.Listen("127.0.0.1:0"), conn.ServerConfig{}, s)
		require.NoError(r, err)
		peer, err := conn.Dial(r.sys, srv.Addr().String(), conn.ClientConfig{Dialer: network.Dial})
		require.NoError(r, err)
		out, in, err := labPipe.Open(r.ctx, peer)
		require.NoError(r, err)
		require.NoError(r, srv.Stop(r.ctx))
		_, err = in.Recv(r.ctx)
		for _, err := range []error{err, out.Send(r.ctx, 0)} {
			r.fails(err, dispatch.Unavailable, dispatch.Unknown)
			assert.NotErrorIs(r, err, io.EOF)
		}
	})
}

// hostileError panics in the method that it names.
type hostileError struct{ in string }

func (e *hostileError) trip(method string) string {
	if e.in == method {
		panic("secret")
	}
	return method
}

func (e *hostileError) Error() string     { return e.trip("Error") }
func (e *hostileError) ErrorKind() string { return e.trip("ErrorKind") }
func (e *hostileError) Unwrap() error     { e.trip("Unwrap"); return nil }

func (e *hostileError) MarshalCBOR() ([]byte, error) {
	return []byte{0}, errors.New(e.trip("MarshalCBOR"))
}
func (e *hostileError) UnmarshalCBOR([]byte) error { return nil }

func TestNoErrorOfAHandlerCrashesAnything(t *testing.T) {
	errs := []error{
		(*hostileError)(nil), (*dispatch.Error)(nil), fmt.Errorf("wrapped: %w", (*dispatch.Error)(nil)),
		&hostileError{"Error"}, &hostileError{"ErrorKind"}, &hostileError{"Unwrap"}, &hostileError{"MarshalCBOR"},
	}
	nearAndFar(t, func(r *rig) {
		s, to := r.single(dispatch.Spec{},
			labWork.Handle(func(_ context.Context, i int) (int, error) { return 0, errs[i] }),
			labPeek.HandleLater(func(_ context.Context, i int, reply actor.Reply[int]) { go reply.Fail(errs[i]) }),
			labCount.HandleLater(func(_ context.Context, i int, out *dispatch.Sender[int]) error {
				go out.Close(errs[i])
				return nil
			}))
		for i := range errs {
			_, returned := labWork.Call(r.ctx, to, i)
			_, answered := labPeek.Call(r.ctx, to, i)
			in, ended := labCount.Open(r.ctx, to, i)
			if ended == nil {
				_, ended = in.Recv(r.ctx)
			}
			for _, err := range []error{returned, answered, ended} {
				r.fails(err, dispatch.Internal, dispatch.Failed)
				assert.NotContains(r, err.Error(), "secret")
			}
		}
		assert.Zero(r, r.stats(s).Restarts)
	})
}

func TestALaterAnswerThatCannotBeEncodedCrashesNothing(t *testing.T) {
	onRig(t, true, func(r *rig) {
		m := dispatch.NewMethod[int, *hostileError](lab, "work")
		_, to := r.single(dispatch.Spec{}, m.HandleLater(func(_ context.Context, _ int, reply actor.Reply[*hostileError]) {
			go reply.Send(&hostileError{"MarshalCBOR"})
		}))
		_, err := m.Call(r.ctx, to, 0)
		r.fails(err, dispatch.Internal, dispatch.Failed)
		assert.NotContains(r, err.Error(), "secret")
	})
}

func TestNoErrorOfAKeysInitCrashesItsService(t *testing.T) {
	onRig(t, false, func(r *rig) {
		for _, failure := range []error{(*hostileError)(nil), (*dispatch.Error)(nil), &hostileError{"Error"}, &hostileError{"Unwrap"}} {
			s, to := r.started(dispatch.Keyed(r.sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) { return nil, failure }, labWork))
			r.fails(<-r.begin(r.ctx, dispatch.Key(to, "k"), 0), dispatch.Internal, dispatch.NotRun)
			assert.Equal(r, 1, r.stats(s).Restarts)
		}
	})
}
