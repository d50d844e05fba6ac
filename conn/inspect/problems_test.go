package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
)

// problemsOf uses a query that matches nothing, which must not change the verdict.
func problemsOf(t *testing.T, sys *actor.System) []inspect.Problem {
	synctest.Wait()
	s, _ := take(t, sys, inspect.Query{Match: "no such path", Limit: 1})
	return s.Problems
}

func TestWhichFailuresAreAProblem(t *testing.T) {
	for _, c := range []struct {
		err     error
		ofAll   int // of 100 calls
		problem bool
	}{
		{errors.New("no disk"), 10, true},
		{errors.New("no disk"), 9, false},
		{dispatch.Kind("bank.Overdrawn"), 80, false},
		{dispatch.NotFound, 80, false},
		{dispatch.DataLoss, 10, true},
		{dispatch.Invalid, 95, true},
		{context.Canceled, 100, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			sys := actortest.NewSystem(t)
			try := dispatch.NewMethod[bool, string](work, "try")
			service := must(dispatch.Pool(sys, dispatch.Spec{Name: "bank"}, try.Handle(func(_ context.Context, fail bool) (string, error) {
				if fail {
					return "", c.err
				}
				return "", nil
			})))
			for i := range 100 {
				_, _ = try.Call(t.Context(), service, i < c.ofAll)
			}
			var want []inspect.Problem
			if c.problem {
				want = []inspect.Problem{{Kind: "Failing", Path: "/bank", Reason: fmt.Sprintf("Work.try failed %d%% of 100 calls in 10s: %v", c.ofAll, c.err)}}
			}
			time.Sleep(dispatch.RecentSpan - time.Second)
			assert.Equal(t, want, problemsOf(t, sys), c)
			time.Sleep(time.Second)
			assert.Empty(t, problemsOf(t, sys), "it has passed")
		})
	}
}

func TestPercentilesAreOfTheLatestCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actortest.NewSystem(t)
		service := napper(sys, dispatch.Spec{})
		for i := range 100 {
			d := time.Millisecond
			if i >= 98 {
				d = 100 * time.Millisecond
			}
			require.NoError(t, nap.Send(t.Context(), service, d))
		}
		time.Sleep(time.Second)
		s, _ := take(t, sys, inspect.Query{})
		recent := s.Services[0].Recent
		assert.InEpsilon(t, time.Millisecond, recent.Run.P50, 0.04)
		assert.InEpsilon(t, 100*time.Millisecond, recent.Run.P99, 0.04)
		assert.InEpsilon(t, 49*time.Millisecond, recent.Wait.P50, 0.04)
		assert.Equal(t, recent, s.Services[0].Methods[0].Recent)

		time.Sleep(time.Second)
		s, _ = take(t, sys, inspect.Query{})
		assert.Equal(t, dispatch.Recent{Calls: 100}, s.Services[0].Recent)
	})
}

func TestALongWaitInTheQueueIsAProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actortest.NewSystem(t)
		service := napper(sys, dispatch.Spec{Name: "slow"})
		for range 40 {
			require.NoError(t, nap.Send(t.Context(), service, 100*time.Millisecond))
		}
		time.Sleep(4 * time.Second)
		problems := problemsOf(t, sys)
		require.Len(t, problems, 1)
		assert.Regexp(t, `^{Late /slow most calls wait 3\.\d+s or more`, fmt.Sprint(problems[0]))
	})
}

func TestAnEndedServiceOrSystemAndASilentMemberAreProblems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actor.NewSystem(actor.Config{})
		service := napper(sys, dispatch.Spec{Name: "gone"})
		must(conn.Serve(sys, conntest.NewNetwork(t).Listen("127.0.0.1:1"), conn.ServerConfig{}, service))
		assert.Empty(t, problemsOf(t, sys))

		require.NoError(t, service.Stop(t.Context()))
		actor.Attach(sleeper(sys, "mute").Handle, func(ctx context.Context) (inspect.Cluster, error) {
			<-ctx.Done()
			return inspect.Cluster{}, ctx.Err()
		})
		assert.Equal(t, []inspect.Problem{
			{Kind: "Down", Path: "/gone", Reason: "the service has ended, and the server at 127.0.0.1:1 still offers it"},
			{Kind: "Silent", Path: "/mute", Reason: "it gave no report within 1s, so its figures are missing"},
		}, problemsOf(t, sys))

		vital := must(actor.Spawn(sys, actor.Spec{Name: "vital", Restart: actor.Temporary, Significant: true}, func(*actor.Context[int]) (actor.Receive[int], error) {
			return func(context.Context, int) error { return errors.New("no disk") }, nil
		}))
		require.NoError(t, vital.Send(t.Context(), 0))
		<-sys.Done()
		assert.Equal(t, []inspect.Problem{{Kind: "Ended", Path: "/", Reason: "the system has ended: /vital ended: no disk"}}, problemsOf(t, sys))
	})
}

func TestMatchIgnoresCaseSpacesAndEscapes(t *testing.T) {
	sys := actortest.NewSystem(t)
	carts := must(dispatch.Keyed(sys, dispatch.Spec{Name: "Cart"}, func(*dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{nap.Handle(func(context.Context, time.Duration) (string, error) { return "", nil })}, nil
	}, nap))
	must(nap.Call(t.Context(), dispatch.Key(carts, "Zoë/7 %"), 0))
	for match, want := range map[string]int{"ZOË/7": 3, " cart/zoë ": 3, "7 %": 3, "Zo%C3%AB": 3, "zoë/cart": 0} {
		s, _ := take(t, sys, inspect.Query{Match: match})
		assert.Len(t, s.Actors, want, match)
	}
}

func TestALimitKeepsTheConnectionThatMakesQuickCalls(t *testing.T) {
	sys := actortest.NewSystem(t)
	dial := serveInMemory(t, sys, conn.ServerConfig{})
	for i := range 30 {
		client := dial()
		for range 1 + 99*(i/29) {
			must(nap.Call(t.Context(), client, 0))
		}
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		s, _ := take(t, sys, inspect.Query{Limit: 4})
		var requests []uint64
		for _, connection := range s.Servers[0].Connections {
			requests = append(requests, connection.Requests)
		}
		assert.ElementsMatch(c, []uint64{1, 1, 1, 100}, requests)
	}, 10*time.Second, 10*time.Millisecond)
}

func TestAServersOwnRefusalsAreAProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actortest.NewSystem(t)
		client := serveInMemory(t, sys, conn.ServerConfig{})()
		assert.Empty(t, problemsOf(t, sys))
		must(nap.Call(t.Context(), client, 0))
		for range 3 {
			_, err := dispatch.NewMethod[string, string](work, "typo").Call(t.Context(), client, "")
			require.ErrorIs(t, err, dispatch.UnknownMethod)
		}
		for range 10 {
			time.Sleep(time.Second)
			assert.Regexp(t, `^\[{Refusing /server \S+ it refused 75% of the last 4 requests`, fmt.Sprint(problemsOf(t, sys)))
		}
		time.Sleep(time.Second)
		assert.Empty(t, problemsOf(t, sys))
	})
}

func TestAServerThatDeniesNearlyEveryoneIsAProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actortest.NewSystem(t)
		client := serveInMemory(t, sys, conn.ServerConfig{Authorize: func(dispatch.Info) error { return errors.New("no policy") }})()
		for range 10 {
			assert.Empty(t, problemsOf(t, sys))
			_, err := nap.Call(t.Context(), client, 0)
			require.ErrorIs(t, err, dispatch.Denied)
		}
		assert.Regexp(t, `^\[{Refusing /server \S+ it denied 100% of the last 10 requests`, fmt.Sprint(problemsOf(t, sys)))
	})
}

func TestAStreamThatLastsUntilItsCallersDeadlineIsNoProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := actortest.NewSystem(t)
		news := dispatch.NewStream[string, string](work, "news")
		service := must(dispatch.Pool(sys, dispatch.Spec{}, news.Handle(func(ctx context.Context, _ string, _ *dispatch.Sender[string]) error {
			return sleep(ctx, time.Hour)
		})))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		must(news.Open(ctx, service, ""))
		time.Sleep(time.Minute + time.Second)
		s, _ := take(t, sys, inspect.Query{})
		require.EqualValues(t, 1, s.Services[0].Recent.Failed)
		assert.Empty(t, s.Problems)
	})
}

func TestAClientThatCannotConnectIsAProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys, network := actortest.NewSystem(t), conntest.NewNetwork(t)
		must(conn.Serve(sys, network.Listen("127.0.0.1:1"), conn.ServerConfig{}, napper(sys, dispatch.Spec{})))
		cfg := conn.ClientConfig{Dialer: network.Dial}
		client, another := must(conn.Dial(sys, "127.0.0.1:1", cfg)), must(conn.Dial(sys, "127.0.0.1:1", cfg))
		fail := func(c *conn.Client) {
			_, err := nap.Call(t.Context(), c, 0)
			require.ErrorIs(t, err, dispatch.Unavailable)
		}
		network.Cut()
		assert.Empty(t, problemsOf(t, sys), "nobody has needed the server")
		fail(client)
		fail(another)
		assert.Regexp(t, `^\[{Down /client 127.0.0.1:1#\d+ cannot connect to 127.0.0.1:1: [^{]+}]$`, fmt.Sprint(problemsOf(t, sys)))
		time.Sleep(dispatch.RecentSpan + time.Second)
		assert.Empty(t, problemsOf(t, sys), "the server may be back")

		fail(client)
		network.Heal()
		time.Sleep(time.Second)
		assert.Len(t, problemsOf(t, sys), 1)
		must(nap.Call(t.Context(), client, 0))
		assert.Empty(t, problemsOf(t, sys))
	})
}

func TestAQueueIsAProblemOnlyIfItStaysFull(t *testing.T) {
	for each, want := range map[time.Duration]int{10 * time.Millisecond: 0, 500 * time.Millisecond: 2} {
		synctest.Test(t, func(t *testing.T) {
			sys := actortest.NewSystem(t)
			mailer, service := sleeper(sys, "mailer"), napper(sys, dispatch.Spec{Name: "slow", Queue: 4})
			for range 5 {
				require.NoError(t, mailer.Send(t.Context(), each))
				go nap.Call(t.Context(), service, each) //nolint:errcheck // It only fills the queue.
				synctest.Wait()
			}
			problems := problemsOf(t, sys)
			assert.Len(t, problems, want)
			for _, p := range problems {
				assert.Equal(t, "Full", p.Kind)
			}
		})
	}
}

func TestOnlyTheUsersOwnFullMailboxesAreProblems(t *testing.T) {
	s := inspect.Snapshot{
		Members: 1, Services: []inspect.Service{{Path: "/bank"}}, Clusters: []inspect.Cluster{{Path: "/node"}},
		Servers: []inspect.Server{{Path: "/server#1"}}, Clients: []inspect.Client{{Path: "/client unix:/run/bank#2"}},
	}
	for _, path := range []string{
		"/bank", "/bank/handler#3", "/node", "/server#1/connections/connection#4", "/client unix:/run/bank#2", "/client unix:/run/bank#2/connection#5",
		"/bank/handler#3/mailer", "/server#10",
	} {
		s.Actors = append(s.Actors, inspect.Actor{Path: path, Depth: 1, State: actor.Running, Mailbox: 8, Capacity: 8})
	}
	assert.Equal(t, []inspect.Problem{
		{Kind: "Full", Path: "/bank/handler#3/mailer", Reason: "its mailbox of 8 is full"},
		{Kind: "Full", Path: "/server#10", Reason: "its mailbox of 8 is full"},
	}, inspect.Diagnose(s))
}
