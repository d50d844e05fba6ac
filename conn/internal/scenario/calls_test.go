package scenario

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

func TestNilsSlicesAndErrorsRoundTrip(t *testing.T) {
	kitBubble(t, func(k *kit) {
		const errEmpty = dispatch.Kind("kit.Empty")
		p := dispatch.Protocol{Name: "Values", Version: 1}
		same, first := dispatch.NewMethod[*[]int, *[]int](p, "same"), dispatch.NewMethod[[]int, int](p, "first")
		k.pool(dispatch.Spec{},
			same.Handle(func(_ context.Context, v *[]int) (*[]int, error) { return v, nil }),
			first.Handle(func(context.Context, []int) (int, error) { return 0, fmt.Errorf("first: %w", errEmpty) }))
		_, client := k.pair()
		for _, v := range []*[]int{nil, {}, {1, -2, 3}} {
			got, err := same.Call(k.Context(), client, v)
			require.NoError(k, err)
			require.Equal(k, v, got)
		}
		k.works(client, 0)
		_, err := first.Call(k.Context(), client, nil)
		k.failed(err, dispatch.Application, dispatch.Failed, "first: kit.Empty")
		require.ErrorIs(k, err, errEmpty)
	})
}

func TestServicesAndNamedInstancesShareAPort(t *testing.T) {
	kitBubble(t, func(k *kit) {
		p := dispatch.Protocol{Name: "Shard", Version: 2}
		who := dispatch.NewMethod[string, string](p, "who")
		for _, name := range []string{"east", "west"} {
			k.pool(dispatch.Spec{Name: name}, who.Handle(func(context.Context, string) (string, error) { return name, nil }))
		}
		_, client := k.pair()
		for _, name := range []string{"east", "west", "east"} {
			got, err := who.Call(k.Context(), dispatch.Named(client, name), "")
			require.NoError(k, err)
			require.Equal(k, name, got)
		}
		east := dispatch.Named(client, "east")
		_, err := who.Call(k.Context(), dispatch.Named(client, "north"), "")
		k.failed(err, dispatch.UnknownService, dispatch.NotRun, `Shard named "west"`)
		_, err = dispatch.NewMethod[string, string](dispatch.Protocol{Name: "Shard", Version: 1}, "who").Call(k.Context(), east, "")
		k.failed(err, dispatch.UnknownVersion, dispatch.NotRun, "it offers version 2")
		err = dispatch.NewMethod[string, string](p, "what").Send(k.Context(), east, "")
		k.failed(err, dispatch.UnknownMethod, dispatch.NotRun, "it offers who")
		k.works(client, 10)
		require.EqualValues(k, 1, k.dials.Load())
	})
}

// kitFragile is a codec that fails on the string that names the step.
type kitFragile struct{ fail func() error }

func (kitFragile) Name() string { return "fragile" }

func (kitFragile) Check(reflect.Type) error { return nil }

func (c kitFragile) Append(buf []byte, v any) ([]byte, error) {
	data, err := codec.CBOR.Append(buf, v)
	if strings.Contains(string(data), "encode") {
		return nil, c.fail()
	}
	return data, err
}

func (c kitFragile) Decode(data []byte, v any) error {
	if strings.Contains(string(data), "decode") {
		return c.fail()
	}
	return codec.CBOR.Decode(data, v)
}

func TestCodecFaultFailsOnlyItsCall(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error": func() error { return errors.New("a brittle error") },
		"panic": func() error { panic("brittle") },
	} {
		t.Run(name, func(t *testing.T) {
			kitBubble(t, func(k *kit) {
				lower := dispatch.NewMethod[string, string](dispatch.Protocol{Name: "Text", Codec: kitFragile{fail}}, "lower")
				k.pool(dispatch.Spec{}, lower.Handle(func(_ context.Context, s string) (string, error) { return strings.ToLower(s), nil }))
				_, client := k.pair()
				for _, step := range []string{"encode", "decode"} {
					_, err := lower.Call(k.Context(), client, step)
					k.failed(err, dispatch.Invalid, dispatch.NotRun, name)
					_, err = lower.Call(k.Context(), client, strings.ToUpper(step))
					k.failed(err, dispatch.Internal, dispatch.Failed, name)
					got, err := lower.Call(k.Context(), client, "FINE")
					require.NoError(k, err)
					require.Equal(k, "fine", got)
				}
				require.EqualValues(k, 1, k.dials.Load())
			})
		})
	}
}

// kitNoPings is the native format without its pings.
type (
	kitNoPings      struct{ conn.Wire }
	kitQuietSession struct{ wire.Session }
)

func (s kitQuietSession) Features() wire.Features { return s.Session.Features() &^ wire.Pings }

func (w kitNoPings) Connect(rw *wire.Handshake, hello codec.Hello) (wire.Session, codec.Hello, error) {
	session, theirs, err := w.Wire.Connect(rw, hello)
	return kitQuietSession{session}, theirs, err
}

func TestTimeoutReachesTheHandlerAndAPatientCallSucceeds(t *testing.T) {
	for _, wire := range []conn.Wire{conn.Native, kitNoPings{conn.Native}} {
		kitBubble(t, func(k *kit) {
			k.serve(conn.ServerConfig{})
			client := k.client(conn.ClientConfig{Wire: wire})
			start := time.Now()
			_, err := kitSleep.Call(k.within(12*time.Second), client, 20*time.Second)
			require.ErrorIs(k, err, context.DeadlineExceeded)
			require.NotEqual(k, dispatch.NotRun, dispatch.OutcomeOf(err))
			require.Equal(k, 12*time.Second, time.Since(start))
			require.NoError(k, <-k.sleeping(k.Context(), client, 20*time.Second))
			require.EqualValues(k, 1, k.cancelled.Load())
			require.EqualValues(k, 1, k.dials.Load())
		})
	}
}

func TestCancellingOneOf200CallsSparesTheRest(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, client := k.pair()
		var others []<-chan error
		for range 199 {
			others = append(others, k.sleeping(k.Context(), client, time.Second))
		}
		ctx, cancel := context.WithCancel(k.Context())
		victim := k.sleeping(ctx, client, time.Second)
		time.Sleep(time.Second * 3 / 4) // the method's trial is over by then
		cancel()
		k.failed(<-victim, dispatch.Canceled, dispatch.Unknown, "canceled")
		_, err := kitSleep.Call(ctx, client, 0)
		k.failed(err, dispatch.Canceled, dispatch.NotRun, "canceled")
		for _, other := range others {
			require.NoError(k, <-other)
		}
		require.EqualValues(k, 200, k.runs.Load())
		require.EqualValues(k, 1, k.cancelled.Load())
	})
}

func TestSlowCallHoldsUpNoFastOne(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, client := k.pair()
		slow, start := k.sleeping(k.Context(), client, 10*time.Second), time.Now()
		kitEach(20, func(i int) { k.works(client, i) })
		require.Less(k, time.Since(start), 100*time.Millisecond)
		require.NoError(k, <-slow)
	})
}

func TestJammedServiceBacksUpToItsWindowAndHoldsUpNoOther(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, client := k.serve(conn.ServerConfig{Window: 8}), k.client(conn.ClientConfig{})
		k.logPause.Store(int64(20 * time.Second))
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				_, err := kitLog.Call(k.Context(), client, kitEntry(i, 0))
				assert.NoError(k, err)
			})
			synctest.Wait()
		}
		time.Sleep(15 * time.Second) // only pings keep it open so long
		require.Equal(k, 8, k.stats(server).Connections[0].InFlight)

		start := time.Now()
		ctx, cancel := context.WithCancel(k.Context())
		other := k.sleeping(ctx, client, time.Hour)
		cancel()
		require.ErrorIs(k, <-other, context.Canceled)
		k.works(client, 10)
		_, err := kitLog.Call(k.within(time.Millisecond), client, kitEntry(-1, 0))
		k.failed(err, dispatch.DeadlineExceeded, dispatch.NotRun, "deadline")
		require.EqualValues(k, 1, k.cancelled.Load())
		require.Less(k, time.Since(start), 100*time.Millisecond)

		k.logPause.Store(0)
		wg.Wait()
		k.inOrder(50)
	})
}

func TestCallIDsAreUniqueAcross100Callers(t *testing.T) {
	kitBubble(t, func(k *kit) {
		id := dispatch.NewMethod[string, uint64](dispatch.Protocol{Name: "Ids"}, "id")
		k.pool(dispatch.Spec{}, id.Handle(func(ctx context.Context, _ string) (uint64, error) { return dispatch.InfoOf(ctx).ID, nil }))
		_, client := k.pair()
		var seen sync.Map
		kitEach(100, func(int) {
			for range 20 {
				got, err := id.Call(k.Context(), client, "")
				_, again := seen.LoadOrStore(got, true)
				assert.NoError(k, err)
				assert.False(k, again, "id %d", got)
			}
		})
	})
}

func TestRetryKeepsItsIDAndCountsAttemptsFromZero(t *testing.T) {
	kitBubble(t, func(k *kit) {
		listener := k.network.Listen(kitAddress)
		result := k.sleeping(k.Context(), k.client(conn.ClientConfig{}), 0)
		server := k.peer(listener.Accept()).greet(codec.Hello{})
		for attempt := range uint32(5) {
			f := server.next()
			require.Equal(k, []any{codec.Call, uint64(1), attempt, codec.Flags(0)}, []any{f.Kind, f.ID, f.Attempt, f.Flags})
			server.send(codec.Frame{Kind: codec.Reply, ID: f.ID, Fault: bridge.ToFault(dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "standing by"))})
		}
		k.failed(<-result, dispatch.Unavailable, dispatch.NotRun, "standing by")
	})
}

func TestReplyRepeatsTheIDAndTheAttempt(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		p, call := k.connect().greet(codec.Hello{}), kitCall(1<<64-1, "x")
		call.Attempt = 1<<32 - 1
		p.send(call)
		require.Equal(k, codec.Frame{Kind: codec.Reply, ID: call.ID, Attempt: call.Attempt, Body: call.Body}, p.next())
	})
}

func TestHeadersAtTheirLimitsArriveAndBeyondAreRefused(t *testing.T) {
	kitBubble(t, func(k *kit) {
		mirror := dispatch.NewMethod[string, map[string]string](dispatch.Protocol{Name: "Mirror"}, "headers")
		k.pool(dispatch.Spec{}, mirror.Handle(func(ctx context.Context, _ string) (map[string]string, error) {
			return dispatch.InfoOf(ctx).Headers, nil
		}))
		_, client := k.pair()
		ctx, want := k.Context(), map[string]string{}
		for i := range codec.MaxHeaders {
			name, value := strings.Repeat("n", i), strings.Repeat("\x00\xff\n", i)
			ctx, want[name] = dispatch.WithHeader(ctx, name, value), value
		}
		got, err := mirror.Call(ctx, client, "")
		require.NoError(k, err)
		require.Equal(k, want, got)
		_, err = mirror.Call(dispatch.WithHeader(ctx, "one more", ""), client, "")
		k.failed(err, dispatch.TooLarge, dispatch.NotRun, "129 headers")

		got, err = mirror.Call(dispatch.WithHeader(k.Context(), "big", strings.Repeat("v", 63000)), client, "")
		require.NoError(k, err)
		require.Len(k, got["big"], 63000)
		_, err = mirror.Call(dispatch.WithHeader(k.Context(), "big", strings.Repeat("v", 64<<10)), client, "")
		k.failed(err, dispatch.TooLarge, dispatch.NotRun, "the limits are")
		require.EqualValues(k, 1, k.dials.Load())
	})
}

func TestLargeBodiesOfOddSizesTravelBesideSmallCalls(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, client := k.pair()
		sizes := []int{1<<20 + 7, 5<<20 + 3}
		for _, edge := range []int{512, 4 << 10, 8 << 10, 32<<10 - 32, 32 << 10, 128 << 10, 256 << 10, 512 << 10} {
			sizes = append(sizes, edge-1, edge, edge+1)
		}
		kitEach(len(sizes)+1, func(i int) {
			if i == len(sizes) {
				for n, size := range sizes {
					assert.NoError(k, kitLog.Send(k.Context(), client, kitEntry(n, size)))
				}
				return
			}
			k.works(client, sizes[i])
			for size := range 20 {
				k.works(client, size)
			}
			k.works(client, sizes[len(sizes)-1-i])
		})
		time.Sleep(3 * time.Second)
		require.Zero(k, k.stats(server).BudgetUsed)
		k.inOrder(len(sizes))
	})
}

// kitSlowly makes a connection read 64 KiB at most in each period.
func kitSlowly(period time.Duration) func(net.Conn) net.Conn {
	return func(c net.Conn) net.Conn {
		return kitReads{c, func(p []byte) (int, error) {
			n, err := c.Read(p[:min(len(p), 64<<10)])
			time.Sleep(period * time.Duration(n) / (64 << 10))
			return n, err
		}}
	}
}

func TestSmallReplyOvertakesALargeOneOnASlowLink(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		client := k.client(conn.ClientConfig{Dialer: k.wrapping(kitSlowly(100 * time.Millisecond))})
		kitEach(2, func(i int) {
			start := time.Now()
			if i == 0 {
				k.works(client, 12<<20)
				assert.Greater(k, time.Since(start), 15*time.Second)
				return
			}
			time.Sleep(time.Second)
			k.works(client, 10)
			assert.Less(k, time.Since(start), 5*time.Second)
		})
	})
}

func TestFramesSurviveAnySplitIntoReads(t *testing.T) {
	kitBubble(t, func(k *kit) {
		split := func(c net.Conn) net.Conn {
			random := rand.New(rand.NewPCG(1, 2))
			return kitReads{c, func(p []byte) (int, error) { return c.Read(p[:min(len(p), random.IntN(1<<random.IntN(12)))]) }}
		}
		l := k.network.Listen(kitAddress)
		k.serveOn(kitAccepts{l, func() (net.Conn, error) {
			c, err := l.Accept()
			return split(c), err
		}}, conn.ServerConfig{})
		client := k.client(conn.ClientConfig{Dialer: k.wrapping(split)})
		kitEach(20, func(i int) { k.works(client, 1<<i+i) })
		require.EqualValues(k, 1, k.dials.Load())
	})
}

func TestOversizedBodyIsRefusedBeforeItIsSent(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, client := k.serve(conn.ServerConfig{MaxFrame: 1000}), k.client(conn.ClientConfig{MaxFrame: 2000})
		_, err := kitEcho.Call(k.Context(), client, make([]byte, 1001))
		k.failed(err, dispatch.TooLarge, dispatch.NotRun, "1001 bytes is over the receiver's limit of 1000")
		k.failed(kitEcho.Send(k.Context(), client, make([]byte, 1001)), dispatch.TooLarge, dispatch.NotRun, "raise MaxFrame")
		require.Zero(k, k.stats(server).Totals)
		_, err = kitMake.Call(k.Context(), client, 2001)
		k.failed(err, dispatch.TooLarge, dispatch.Failed, "limit of 2000")
		k.works(client, 1000)
		require.EqualValues(k, 1, k.dials.Load())
	})
}
