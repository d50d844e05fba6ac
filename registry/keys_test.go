package registry_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

// homes has the provider of the keys "0" to "39" among three, as the first release has it.
const homes = "abcccaabbbaccbabcccbabbcaabbccbaccbbcbbb"

// keyAt returns a key whose home among three is address.
func keyAt(address string) string { return fmt.Sprint(strings.Index(homes, address[:1])) }

func homesOf(sim *simulation, proxy dispatch.Target) (got string) {
	for key := range len(homes) {
		got += must(read.Call(sim.Context(), dispatch.Key(proxy, fmt.Sprint(key)), 0))[:1]
	}
	return got
}

// serveKeys starts a keyed service whose streams give its address, and end only if asked for 0.
func (sim *simulation) serveKeys(address string, init func(key string) error, interceptors ...dispatch.Interceptor) {
	service := must(dispatch.Keyed(sim.sys, dispatch.Spec{Interceptors: interceptors}, func(in *dispatch.Instance) (dispatch.Routes, error) {
		return dispatch.Routes{
			read.Handle(func(context.Context, int) (string, error) { return address, nil }),
			feed.HandleLater(func(_ context.Context, n int, out *dispatch.Sender[string]) error {
				err := out.TrySend(address)
				if n == 0 {
					out.Close(nil)
				}
				return err
			}),
		}, init(in.Key())
	}, read, feed))
	must(conn.Serve(sim.sys, sim.network(address).Listen(address), conn.ServerConfig{}, service))
}

func anyKey(string) error { return nil }

// subscribe opens a lasting stream, and checks which provider has it.
func (sim *simulation) subscribe(proxy dispatch.Target, key, at string) *dispatch.Receiver[string] {
	stream := must(feed.Open(sim.Context(), dispatch.Key(proxy, key), 1))
	require.Equal(sim, at, must(stream.Recv(sim.Context())))
	return stream
}

func (sim *simulation) assertOpen(stream *dispatch.Receiver[string]) {
	sim.Helper()
	_, err := stream.Recv(within(sim.T, time.Second))
	assert.ErrorIs(sim, err, context.DeadlineExceeded)
}

func (sim *simulation) assertMoved(stream *dispatch.Receiver[string], how string) {
	sim.Helper()
	_, err := stream.Recv(within(sim.T, time.Second))
	assert.ErrorIs(sim, err, dispatch.Unavailable)
	assert.NotErrorIs(sim, err, context.Canceled)
	assert.ErrorContains(sim, err, "has moved "+how)
}

func TestKeysHashAsInTheFirstRelease(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serveAll(three...)
		assert.Equal(sim, homes, homesOf(sim, sim.fixed(registry.ByKey, three...)))
	})
}

func TestKeyThatCannotStartStaysAndMovesNoOther(t *testing.T) {
	for code, tries := range map[dispatch.Code]int64{dispatch.Unavailable: 5, dispatch.Unauthenticated: 1} {
		simulate(t, func(sim *simulation) {
			var inits atomic.Int64
			sim.serveKeys("a:1", func(key string) error {
				if key != "5" {
					return nil
				}
				inits.Add(1)
				return fmt.Errorf("%w: its database", code)
			})
			sim.serveKeys("b:1", anyKey)
			sim.serveKeys("c:1", anyKey)
			proxy := sim.fixed(registry.ByKey, three...)
			stop := startLoad(sim.T, 1, func(int) error {
				from, err := read.Call(sim.Context(), dispatch.Key(proxy, "0"), 0)
				assert.Equal(sim, "a:1", from)
				return err
			})
			_, err := read.Call(sim.Context(), dispatch.Key(proxy, "5"), 0)
			assert.ErrorIs(sim, err, code)
			assert.ErrorContains(sim, err, "its database")
			assert.Equal(sim, dispatch.NotRun, dispatch.OutcomeOf(err))
			assert.Equal(sim, tries, inits.Load())
			time.Sleep(time.Second)
			assert.Positive(sim, stop())
		})
	}
}

func TestRefusalOfOneKeyMovesNoOther(t *testing.T) {
	simulate(t, func(sim *simulation) {
		var refusing atomic.Bool
		sim.serveKeys("a:1", anyKey, func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
			if refusing.Load() && info.Key == "0" {
				return dispatch.Unavailable
			}
			return next(ctx)
		})
		sim.serveKeys("b:1", anyKey)
		sim.serveKeys("c:1", anyKey)
		proxy := sim.fixed(registry.ByKey, three...)
		atHome, neighbour := sim.subscribe(proxy, "0", "a:1"), sim.subscribe(proxy, "5", "a:1")

		refusing.Store(true)
		got := homesOf(sim, proxy)
		assert.NotEqual(sim, homes[0], got[0])
		assert.Equal(sim, homes[1:], got[1:])
		sim.assertMoved(atHome, "from a:1")
		away := sim.subscribe(proxy, "0", got[:1]+":1")
		assert.Equal(sim, got, homesOf(sim, proxy))
		sim.assertOpen(away)

		refusing.Store(false)
		assert.Equal(sim, homes, homesOf(sim, proxy))
		sim.assertMoved(away, "from "+got[:1]+":1 to a:1")
		sim.assertOpen(neighbour)
	})
}

func TestStreamEndsWhenItsKeyMoves(t *testing.T) {
	simulate(t, func(sim *simulation) {
		for _, address := range three {
			sim.serveKeys(address, anyKey)
		}
		source := make(scripted)
		proxy := must(registry.LookupIn(sim.sys, source, hello.Name, registry.Config{Client: sim.client, Balance: registry.ByKey}))
		source <- registry.Change{Added: []string{"a:1"}}
		staying, moving := sim.subscribe(proxy, keyAt("a:1"), "a:1"), sim.subscribe(proxy, keyAt("b:1"), "a:1")

		source <- registry.Change{Removed: []string{"a:1"}}
		sim.assertOpen(moving) // a lapse of the only provider moves nothing
		source <- registry.Change{Added: three}
		sim.assertMoved(moving, "from a:1 to b:1")

		moving = sim.subscribe(proxy, keyAt("b:1"), "b:1")
		source <- registry.Change{Removed: []string{"b:1"}}
		sim.assertMoved(moving, "from b:1")

		sim.network("c:1").Cut()
		moving = sim.subscribe(proxy, keyAt("c:1"), "a:1")
		sim.network("c:1").Heal()
		time.Sleep(3 * time.Second)
		sim.assertMoved(moving, "from a:1 to c:1")

		sim.assertOpen(staying)
		synctest.Wait()
		assert.Zero(sim, sim.sys.Snapshot().DeadLetters)
	})
}

func TestKeyedStreamEndsAndReopensAsAnyOther(t *testing.T) {
	simulate(t, func(sim *simulation) {
		sim.serveKeys("a:1", anyKey)
		dead, live := sim.fixed(registry.ByKey), sim.fixed(registry.ByKey, "a:1")
		either := dispatch.Intercept(live, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
			require.Error(sim, dead.Do(ctx, call))
			return next.Do(ctx, call)
		})
		stream := must(feed.Open(sim.Context(), dispatch.Key(either, "k"), 0))
		assert.Equal(sim, "a:1", must(stream.Recv(sim.Context())))
		_, err := stream.Recv(sim.Context())
		assert.Equal(sim, io.EOF, err)
	})
}
