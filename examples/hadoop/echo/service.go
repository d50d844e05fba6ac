package echo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Start starts the service of both protocols.
func Start(parent actor.Parent) (*dispatch.Service, error) {
	return dispatch.Pool(parent, dispatch.Spec{},
		Refresh.Handle(func(ctx context.Context, r Request) (Response, error) {
			s, err := Act(ctx, string(r))
			return Response(s), err
		}),
		Hello.Handle(func(ctx context.Context, s *string) (*string, error) {
			if s == nil {
				return nil, nil
			}
			answer, err := Act(ctx, *s)
			return &answer, err
		}),
		Add.Handle(func(_ context.Context, t Terms) (int32, error) { return t.A + int32(t.B), nil }),
		Next.Handle(func(_ context.Context, n Long) (Long, error) { return n + 1, nil }),
		Describe.Handle(func(_ context.Context, s Sundries) (string, error) {
			return fmt.Sprintf("%v %d %c %d %v %v %v %s", s.Boolean, s.Byte, s.Char, s.Short, s.Float, s.Double, s.Rows, s.Unit), nil
		}),
		same(Bytes), same(Strings), same(Text), same(Nothing))
}

func same[T any](m dispatch.Method[T, T]) dispatch.Route {
	return m.Handle(func(_ context.Context, v T) (T, error) { return v, nil })
}

// Act returns s, unless it is one of a few commands.
func Act(ctx context.Context, s string) (string, error) {
	switch s {
	case "fail":
		return "", fmt.Errorf("%w: boom", ErrNotFound)
	case "standby":
		return "", fmt.Errorf("%w: not active", hadoop.ErrStandby)
	case "whoami":
		return describe(dispatch.InfoOf(ctx).Peer), nil
	}
	if millis, ok := strings.CutPrefix(s, "sleep:"); ok {
		d, err := time.ParseDuration(millis + "ms")
		if err != nil {
			return "", err
		}
		select {
		case <-time.After(d):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	return s, nil
}

func describe(p dispatch.Peer) string {
	switch {
	case p.RealUser != "":
		return p.Identity + " via " + p.RealUser
	case p.Identity != "":
		return p.Identity
	}
	return p.Claim + " (auth:SIMPLE)"
}

// Say calls Refresh.
func Say(ctx context.Context, target dispatch.Target, s string) (string, error) {
	answer, err := Refresh.Call(ctx, target, Request(s))
	return string(answer), err
}
