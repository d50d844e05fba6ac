package sasl_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
)

const (
	all      = sasl.Authentication | sasl.Integrity | sasl.Privacy
	password = "secret"
)

var (
	levels    = []sasl.Protection{sasl.Authentication, sasl.Integrity, sasl.Privacy}
	hbaseEcho = dispatch.NewMethod[*wrapperspb.StringValue, *wrapperspb.StringValue](dispatch.Protocol{Name: "EchoService", Codec: protobuf.Codec}, "Echo")
)

// format is one of the two wires, with the method that Secured.java has on it.
type format struct {
	name string
	wire func(c sasl.Config, user string) conn.Wire
	say  func(context.Context, dispatch.Target, string) (string, error)
}

var formats = []format{
	{"hadoop", func(c sasl.Config, user string) conn.Wire { return hadoop.Wire{Security: c, User: user} }, echo.Say},
	{
		"hbase", func(c sasl.Config, user string) conn.Wire {
			return hbase.Wire{Security: c, User: user, Service: "EchoService"}
		},
		func(ctx context.Context, to dispatch.Target, s string) (string, error) {
			answer, err := hbaseEcho.Call(ctx, to, wrapperspb.String(s))
			return answer.GetValue(), err
		},
	},
}

// services answer on both wires as the example does.
func services(t testing.TB, sys *actor.System, routes ...dispatch.Route) []*dispatch.Service {
	example, err := echo.Start(sys)
	require.NoError(t, err)
	others, err := dispatch.Pool(sys, dispatch.Spec{}, append(routes, hbaseEcho.Handle(
		func(ctx context.Context, s *wrapperspb.StringValue) (*wrapperspb.StringValue, error) {
			answer, err := echo.Act(ctx, s.Value)
			return wrapperspb.String(answer), err
		}))...)
	require.NoError(t, err)
	return []*dispatch.Service{example, others}
}

func bothWires(c sasl.Config) []conn.Wire {
	return []conn.Wire{hadoop.Wire{Security: c}, hbase.Wire{Security: c}}
}

// token and passwords agree with Secured.java.
func token(owner, password string) func(context.Context) (sasl.Token, error) {
	var identifier writable.Output
	identifier.Text(owner)
	return func(context.Context) (sasl.Token, error) {
		return sasl.Token{Identifier: identifier.Buf, Password: []byte(password)}, nil
	}
}

func passwords(_ context.Context, identifier []byte) (string, []byte, error) {
	switch owner := (&writable.Input{Buf: identifier}).Text(); owner {
	case "expired":
		return "", nil, errors.New("the token has expired")
	case "standby":
		return "", nil, fmt.Errorf("%w: not active", hadoop.ErrStandby)
	case "starting":
		return "", nil, fmt.Errorf("%w: still loading the tokens", dispatch.Unavailable)
	default:
		return owner, []byte(password), nil
	}
}

// exercise makes calls of many sizes, one by one and at once, as the user.
func (f format) exercise(t *testing.T, peer dispatch.Target, user string) {
	t.Helper()
	got, err := f.say(t.Context(), peer, "whoami")
	require.NoError(t, err)
	assert.Equal(t, user, got)
	var callers sync.WaitGroup
	for i, size := range []int{0, 1, 15, 16, 17, 1000, 65_400, 200_000} {
		callers.Go(func() {
			for range 3 {
				sent := strings.Repeat(fmt.Sprint(i), size)
				got, err := f.say(t.Context(), peer, sent)
				assert.NoError(t, err)
				assert.True(t, got == sent, "the echo of %d bytes differs", size)
			}
		})
	}
	callers.Wait()
}

func assertRefused(t testing.TB, err error, code dispatch.Code, text string) {
	t.Helper()
	assert.ErrorIs(t, err, code)
	assert.Equal(t, dispatch.NotRun, dispatch.OutcomeOf(err), "%v", err)
	assert.ErrorContains(t, err, text)
}
