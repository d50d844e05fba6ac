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

func homesOf(w *world, proxy dispatch.Target) (got string) {
	for key := range len(homes) {
		got += must(read.Call(w.Context(), dispatch.Key(proxy, fmt.Sprint(key)), 0))[:1]
	}
	return got
}

// serveKeys starts a keyed service whose streams give its address, and end only if asked for 0.
func (w *world) serveKeys(address string, init func(key string) error, interceptors ...dispatch.Interceptor) {
	service := must(dispatch.Keyed(w.sys, dispatch.Spec{Interceptors: interceptors}, func(in *dispatch.Instance) (dispatch.Routes, error) {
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
	must(conn.Serve(w.sys, w.network(address).Listen(address), conn.ServerConfig{}, service))
}

func anyKey(string) error { return nil }

// subscribe opens a lasting stream, and checks which provider has it.
func (w *world) subscribe(proxy dispatch.Target, key, at string) *dispatch.Receiver[string] {
	stream := must(feed.Open(w.Context(), dispatch.Key(proxy, key), 1))
	require.Equal(w, at, must(stream.Recv(w.Context())))
	return stream
}

func (w *world) assertOpen(stream *dispatch.Receiver[string]) {
	w.Helper()
	_, err := stream.Recv(within(w.T, time.Second))
	assert.ErrorIs(w, err, context.DeadlineExceeded)
}

func (w *world) assertMoved(stream *dispatch.Receiver[string], how string) {
	w.Helper()
	_, err := stream.Recv(within(w.T, time.Second))
	assert.ErrorIs(w, err, dispatch.Unavailable)
	assert.NotErrorIs(w, err, context.Canceled)
	assert.ErrorContains(w, err, "has moved "+how)
}

func TestKeysHashAsInTheFirstRelease(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serveAll(three...)
		assert.Equal(w, homes, homesOf(w, w.fixed(registry.ByKey, three...)))
	})
}

func TestKeyThatCannotStartStaysAndMovesNoOther(t *testing.T) {
	for code, tries := range map[dispatch.Code]int64{dispatch.Unavailable: 5, dispatch.Unauthenticated: 1} {
		inWorld(t, func(w *world) {
			var inits atomic.Int64
			w.serveKeys("a:1", func(key string) error {
				if key != "5" {
					return nil
				}
				inits.Add(1)
				return fmt.Errorf("%w: its database", code)
			})
			w.serveKeys("b:1", anyKey)
			w.serveKeys("c:1", anyKey)
			proxy := w.fixed(registry.ByKey, three...)
			stop := hammer(w.T, 1, func(int) error {
				from, err := read.Call(w.Context(), dispatch.Key(proxy, "0"), 0)
				assert.Equal(w, "a:1", from)
				return err
			})
			_, err := read.Call(w.Context(), dispatch.Key(proxy, "5"), 0)
			assert.ErrorIs(w, err, code)
			assert.ErrorContains(w, err, "its database")
			assert.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))
			assert.Equal(w, tries, inits.Load())
			time.Sleep(time.Second)
			assert.Positive(w, stop())
		})
	}
}

func TestRefusalOfOneKeyMovesNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		var refusing atomic.Bool
		w.serveKeys("a:1", anyKey, func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
			if refusing.Load() && info.Key == "0" {
				return dispatch.Unavailable
			}
			return next(ctx)
		})
		w.serveKeys("b:1", anyKey)
		w.serveKeys("c:1", anyKey)
		proxy := w.fixed(registry.ByKey, three...)
		atHome, neighbour := w.subscribe(proxy, "0", "a:1"), w.subscribe(proxy, "5", "a:1")

		refusing.Store(true)
		got := homesOf(w, proxy)
		assert.NotEqual(w, homes[0], got[0])
		assert.Equal(w, homes[1:], got[1:])
		w.assertMoved(atHome, "from a:1")
		away := w.subscribe(proxy, "0", got[:1]+":1")
		assert.Equal(w, got, homesOf(w, proxy))
		w.assertOpen(away)

		refusing.Store(false)
		assert.Equal(w, homes, homesOf(w, proxy))
		w.assertMoved(away, "from "+got[:1]+":1 to a:1")
		w.assertOpen(neighbour)
	})
}

func TestStreamEndsWhenItsKeyMoves(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, address := range three {
			w.serveKeys(address, anyKey)
		}
		source := make(scripted)
		proxy := must(registry.LookupIn(w.sys, source, hello.Name, registry.Config{Client: w.client, Balance: registry.ByKey}))
		source <- registry.Change{Added: []string{"a:1"}}
		staying, moving := w.subscribe(proxy, keyAt("a:1"), "a:1"), w.subscribe(proxy, keyAt("b:1"), "a:1")

		source <- registry.Change{Removed: []string{"a:1"}}
		w.assertOpen(moving) // a lapse of the only provider moves nothing
		source <- registry.Change{Added: three}
		w.assertMoved(moving, "from a:1 to b:1")

		moving = w.subscribe(proxy, keyAt("b:1"), "b:1")
		source <- registry.Change{Removed: []string{"b:1"}}
		w.assertMoved(moving, "from b:1")

		w.network("c:1").Cut()
		moving = w.subscribe(proxy, keyAt("c:1"), "a:1")
		w.network("c:1").Heal()
		time.Sleep(3 * time.Second)
		w.assertMoved(moving, "from a:1 to c:1")

		w.assertOpen(staying)
		synctest.Wait()
		assert.Zero(w, w.sys.Snapshot().DeadLetters)
	})
}

func TestKeyedStreamEndsAndReopensAsAnyOther(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serveKeys("a:1", anyKey)
		dead, live := w.fixed(registry.ByKey), w.fixed(registry.ByKey, "a:1")
		either := dispatch.Intercept(live, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
			require.Error(w, dead.Do(ctx, call))
			return next.Do(ctx, call)
		})
		stream := must(feed.Open(w.Context(), dispatch.Key(either, "k"), 0))
		assert.Equal(w, "a:1", must(stream.Recv(w.Context())))
		_, err := stream.Recv(w.Context())
		assert.Equal(w, io.EOF, err)
	})
}
