package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

func TestAPlainClientReachesEveryKeyThroughAnyNode(t *testing.T) {
	inWorld(t, func(w *world) {
		var intercepted atomic.Int32
		w.config.Spec.Interceptors = []dispatch.Interceptor{func(ctx context.Context, _ dispatch.Info, next func(context.Context) error) error {
			intercepted.Add(1)
			return next(ctx)
		}}
		for round, n := range w.start(3) {
			client := w.plain(n)
			for i := range 20 {
				assert.Equal(w, round+1, w.add(client, fmt.Sprint(i), round))
				_, err := addFail.Call(w.Context(), dispatch.Key(client, fmt.Sprint(i)), entry{})
				assert.ErrorIs(w, err, errRejected)
				assert.Equal(w, dispatch.Failed, dispatch.OutcomeOf(err))
			}
		}
		assert.EqualValues(w, 3*20*2, intercepted.Load(), "interceptors run only at the owner")
	})
}

func TestTheOwnersHooksAndHandlerSeeTheOriginalCaller(t *testing.T) {
	inWorld(t, func(w *world) {
		var seen dispatch.Info
		var deadline time.Time
		w.scripts(map[string]step{"look": func(ctx context.Context, _ *node, _ *dispatch.Instance, _ *ledger) error {
			seen = dispatch.InfoOf(ctx)
			deadline, _ = ctx.Deadline()
			return nil
		}})
		w.requireMutualTLS()
		w.server.Authenticate = func(_ context.Context, _ dispatch.Peer, token string) (string, error) { return token, nil }
		w.server.Authorize = func(info dispatch.Info) error {
			if info.Method.Protocol.Name == "Ledgers" && info.Peer.Identity != "admin" {
				return errors.New("only admin may")
			}
			return nil
		}
		as := func(name string) conn.ClientConfig {
			return conn.ClientConfig{TLS: w.config.Client.TLS, Dialer: w.network.Dial, Token: func(context.Context) (string, error) { return name, nil }}
		}
		w.config.Client = as("node")
		nodes := w.start(3)
		admin, err := conn.Dial(newSystem(w), nodes[0].address, as("admin"))
		require.NoError(w, err)
		guest, err := conn.Dial(newSystem(w), nodes[0].address, as("guest"))
		require.NoError(w, err)

		addresses, clients := make(map[string]bool), make(map[string]bool)
		for i := range 30 {
			ctx, cancel := context.WithTimeout(dispatch.WithHeader(w.Context(), "tenant", "a"), time.Hour)
			began := time.Now()
			_, err := script.Call(ctx, dispatch.Key(admin, fmt.Sprint(i)), "look")
			cancel()
			require.NoError(w, err)
			assert.Equal(w, "admin", seen.Peer.Identity)
			assert.Equal(w, "a", seen.Headers["tenant"])
			assert.Equal(w, nodes[0].address, fmt.Sprint(seen.Peer.ServerAddr))
			assert.NotContains(w, seen.Headers, "cluster-origin")
			assert.Equal(w, w.config.Client.TLS.Certificates[0].Certificate[0], seen.Peer.TLS.VerifiedChains[0][0].Raw)
			assert.WithinDuration(w, began.Add(time.Hour), deadline, time.Second)
			addresses[seen.Peer.Addr.String()], clients[seen.Client] = true, true

			assert.ErrorIs(w, w.run(guest, fmt.Sprint(i), "look"), dispatch.Denied)
		}
		assert.Len(w, addresses, 1)
		assert.Len(w, clients, 1)
	})
}

func TestOnlyANodeOfTheSameStoreMayNameAnotherCaller(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.start(1)[0]
		ctx := dispatch.WithHeader(w.Context(), "cluster-origin", cluster.SealedOrigin("another store", "jack", "admin"))
		_, err := add.Call(ctx, dispatch.Key(w.plain(n), "jack"), entry{ID: 1})
		assert.ErrorContains(w, err, "not from a node")
		assert.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))
		assert.Empty(w, w.read(n.service, "jack").Entries)
	})
}

func TestAForwardedCallEndsWithItsCaller(t *testing.T) {
	inWorld(t, func(w *world) {
		ended := make(chan error, 1)
		w.scripts(map[string]step{"wait": func(ctx context.Context, _ *node, _ *dispatch.Instance, _ *ledger) error {
			<-ctx.Done()
			ended <- ctx.Err()
			return ctx.Err()
		}})
		nodes := w.start(2)
		key := dispatch.Key(w.plain(nodes[0]), w.keyAt(nodes[1], ""))
		ctx, cancel := context.WithCancel(w.Context())
		time.AfterFunc(time.Second, cancel)
		began := time.Now()
		_, err := script.Call(ctx, key, "wait")
		assert.ErrorIs(w, err, context.Canceled)
		assert.ErrorIs(w, <-ended, context.Canceled)
		assert.Equal(w, time.Second, time.Since(began))
	})
}

func TestAPlainClientsSendsAndCallsKeepTheirOrderWhileKeysComeAndGo(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(3)
		client := w.plain(nodes[0])
		var over atomic.Bool
		var callers sync.WaitGroup
		for i := range 12 {
			callers.Go(func() {
				key, want := fmt.Sprint(i), []int(nil)
				for id := 1; !over.Load(); id++ {
					time.Sleep(500 * time.Microsecond) // faster than the commits, so that sends queue
					want = append(want, id)
					if id%50 == 0 {
						assert.Equal(w, id, w.add(client, key, id))
					} else {
						assert.NoError(w, add.Send(w.Context(), dispatch.Key(client, key), entry{ID: id}))
					}
				}
				assert.Equal(w, want, w.read(client, key).Entries)
			})
		}
		for _, n := range nodes[1:] {
			require.NoError(w, n.sys.Shutdown(w.Context()))
		}
		w.join()
		time.Sleep(50 * time.Millisecond)
		over.Store(true)
		callers.Wait()
	})
}

func TestAForwardedCallInDoubtIsRepeatedOnlyIfThatIsSafe(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(2)
		client, name := w.plain(nodes[0]), w.keyAt(nodes[1], "")
		nodes[0].links.set(nodes[1].address, repliesLost)
		once := async(func() (int, error) { return addOnce.Call(w.Context(), dispatch.Key(client, name), entry{ID: 1}) })
		time.Sleep(10 * time.Millisecond)
		plain := async(func() (int, error) { return add.Call(w.Context(), dispatch.Key(client, name), entry{ID: 2}) })
		time.Sleep(10 * time.Millisecond)
		w.kill(nodes[1])
		assert.NoError(w, <-once)
		assert.Equal(w, dispatch.Unknown, dispatch.OutcomeOf(<-plain))
		assert.Equal(w, []int{1, 2}, w.read(client, name).Entries)
	})
}

func TestAPlainSendCountsAsHandledOnlyOnceItIsDurable(t *testing.T) {
	for dialled := range 2 {
		inWorld(t, func(w *world) {
			nodes := w.start(2)
			client, name := w.plain(nodes[dialled]), w.keyAt(nodes[1], "")
			nodes[1].store.set(storeHangs)
			time.AfterFunc(time.Second, nodes[1].heal)
			require.NoError(w, add.Send(w.Context(), dispatch.Key(client, name), entry{ID: 1}))
			began := time.Now()
			require.NoError(w, client.Shutdown(w.Context()))
			assert.GreaterOrEqual(w, time.Since(began), time.Second)
		})
	}
}

func TestAPlainCallWaitsForJoinButNotForANodeThatHasLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		w.offerStreams()
		n := w.prepare()
		key := dispatch.Key(w.plain(n), "jack")
		membership, err := actor.Supervise(n.sys, actor.Spec{})
		require.NoError(w, err)
		early := async(func() (int, error) { return add.Call(w.Context(), key, entry{ID: 1}) })
		echoed := async(func() (int, error) { // the node forwards this to itself
			out, in, err := echo.Open(w.Context(), key)
			if err != nil {
				return 0, err
			}
			assert.NoError(w, out.Send(w.Context(), 7))
			got, err := in.Recv(w.Context())
			assert.Equal(w, 7, got)
			out.Close(nil)
			return got, err
		})
		time.Sleep(time.Second)
		require.NoError(w, cluster.Join(w.Context(), membership, n.service, n.address))
		require.NoError(w, <-early)
		require.NoError(w, <-echoed)

		require.NoError(w, membership.Shutdown(w.Context()))
		began := time.Now()
		_, err = add.Call(w.Context(), key, entry{ID: 2})
		assert.ErrorIs(w, err, dispatch.Unavailable)
		assert.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))
		assert.Less(w, time.Since(began), time.Second)
	})
}

func TestNodesThatForwardToEachOtherDoNotWaitForEachOthersMemory(t *testing.T) {
	inWorld(t, func(w *world) {
		w.server.Budget = 4 << 20
		large := dispatch.NewMethod[struct{}, []byte](ledgers, "large")
		w.more = []dispatch.Declaration{large}
		w.extra = func(*node, *dispatch.Instance, *ledger) dispatch.Routes {
			return dispatch.Routes{large.Handle(func(context.Context, struct{}) ([]byte, error) { return make([]byte, 200<<10), nil })}
		}
		nodes := w.start(2)
		var callers sync.WaitGroup
		begin := make(chan struct{})
		for i, n := range nodes {
			for c := range 30 {
				key := dispatch.Key(w.plain(n), w.keyAt(nodes[1-i], fmt.Sprint(c, "/")))
				callers.Go(func() {
					<-begin
					for range 3 {
						_, err := large.Call(w.Context(), key, struct{}{})
						assert.NoError(w, err)
					}
				})
			}
		}
		close(begin)
		callers.Wait()
	})
}

func TestANodeForwardsOnlySoManyCallsAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		const limit, clients, each = 20, 3, 10
		n := w.prepare() // its calls wait, since it does not join
		cluster.LimitForwarding(n.service, limit)
		ctx, cancel := context.WithCancel(w.Context())
		var callers sync.WaitGroup
		var refused atomic.Int32
		for range clients {
			key := dispatch.Key(w.plain(n), "jack")
			for range each {
				callers.Go(func() {
					if _, err := count.Call(ctx, key, struct{}{}); errors.Is(err, dispatch.Overloaded) {
						refused.Add(1)
					}
				})
			}
			synctest.Wait()
		}
		cancel()
		callers.Wait()
		assert.EqualValues(w, clients*each-limit, refused.Load())

		synctest.Wait()
		again := async(func() (int, error) { return count.Call(w.Context(), dispatch.Key(w.plain(n), "jack"), struct{}{}) })
		synctest.Wait()
		require.NoError(w, cluster.Join(w.Context(), n.sys, n.service, n.address))
		assert.NoError(w, <-again)
	})
}

func TestAForwardedCallIsNotDeniedByAnOwnerThatIsStartingAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.server.Authenticate = func(_ context.Context, _ dispatch.Peer, token string) (string, error) { return token, nil }
		w.server.Authorize = func(info dispatch.Info) error {
			assert.Empty(w, info.Headers["cluster-origin"])
			if info.Peer.Identity == "" {
				return errors.New("log in first")
			}
			return nil
		}
		w.config.Spec.Interceptors = []dispatch.Interceptor{func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
			if info.Method.Name == "addFail" {
				return errRejected
			}
			return next(ctx)
		}}
		w.config.Client = conn.ClientConfig{Dialer: w.network.Dial, Token: func(context.Context) (string, error) { return "admin", nil }}
		nodes := w.start(2)
		client, err := conn.Dial(newSystem(w), nodes[0].address, w.config.Client)
		require.NoError(w, err)
		const keys = 20
		for i := range keys {
			_, err := addFail.Call(w.Context(), dispatch.Key(client, fmt.Sprint(i)), entry{})
			assert.ErrorIs(w, err, dispatch.Denied, "an owner's own refusal stands")
		}

		nodes[0].store.set(storeFails) // so that it cannot evict the other yet
		w.kill(nodes[1])
		w.ports--
		w.prepare()
		time.AfterFunc(5*time.Second, nodes[0].heal)
		var callers sync.WaitGroup
		for i := range keys {
			callers.Go(func() {
				_, err := count.Call(w.Context(), dispatch.Key(client, fmt.Sprint(i)), struct{}{})
				assert.NoError(w, err)
			})
		}
		callers.Wait()
	})
}

func TestAPlainClientsRepeatOfAForwardedCallRunsNothingTwice(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.start(3)
		name := w.keyAt(nodes[2], "")
		inDoubt := func(target dispatch.Target, l *links, id int, then func()) error {
			w.read(target, name)
			l.set("", repliesLost)
			result := async(func() (int, error) { return addOnce.Call(w.Context(), dispatch.Key(target, name), entry{ID: id}) })
			time.Sleep(100 * time.Millisecond)
			then()
			l.set("", refused)
			l.set("", linkWorks)
			return <-result
		}
		var behind atomic.Pointer[node] // as a load balancer would choose
		behind.Store(nodes[0])
		l := &links{next: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return w.network.Dial(ctx, network, behind.Load().address)
		}}
		client, err := conn.Dial(newSystem(w), nodes[0].address, conn.ClientConfig{Dialer: l.dial})
		require.NoError(w, err)

		assert.NoError(w, inDoubt(client, l, 1, func() {}), "the same node remembers the result")
		for i, other := range nodes[1:] {
			err := inDoubt(client, l, 2+i, func() { behind.Store(other) })
			assert.Equal(w, dispatch.Unknown, dispatch.OutcomeOf(err))
		}
		assert.Equal(w, []int{1, 2, 3}, w.read(client, name).Entries)
	})
}

func TestAWatcherDoesNotLearnTheIDThatOpensANodesReceipts(t *testing.T) {
	inWorld(t, func(w *world) {
		type position struct{ Router string }
		watch := dispatch.NewMethod[position, struct{ Position position }](dispatch.Protocol{Name: "Ledgers.cluster", Version: 1}, "watch")
		n := w.start(1)[0]
		news, err := watch.Call(w.Context(), w.plain(n), position{})
		require.NoError(w, err)
		require.NotEmpty(w, news.Position.Router)
		_, err = addOnce.Call(w.Context(), dispatch.Key(n.service, "jack"), entry{ID: 1})
		require.NoError(w, err)

		repeat := dispatch.WithHeader(dispatch.WithHeader(w.Context(), "cluster-call", news.Position.Router+" 0 0"), "cluster-repeat", "1 0")
		_, err = addFail.Call(repeat, dispatch.Key(w.plain(n), "jack"), entry{})
		assert.ErrorIs(w, err, errRejected, "it got another caller's response")
	})
}
