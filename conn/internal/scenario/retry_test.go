package scenario

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// loseReply breaks every connection, from a handler that is about to answer.
func (r *loadRig) loseReply() {
	r.net.Cut()
	r.net.Heal()
}

// forgetful returns a handler that answers with the count of its runs, and loses
// its first reply.
func (r *loadRig) forgetful(runs *atomic.Int64) loadHandler {
	return func(context.Context, string) (string, error) {
		n := runs.Add(1)
		if n == 1 {
			r.loseReply()
		}
		return fmt.Sprint(n), nil
	}
}

// refusing is a server that refuses every request, and logs when it came.
func (r *loadRig) refusing(refusal error) *loadLog[time.Time] {
	arrivals := new(loadLog[time.Time])
	r.serve(conn.ServerConfig{Authorize: func(dispatch.Info) error {
		arrivals.add(time.Now())
		return refusal
	}}, r.pool(dispatch.Spec{}, loadTaking(0)))
	return arrivals
}

func TestRefusedCallIsRetriedUntilThereIsRoom(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{Handlers: 1, Queue: 1}, func(ctx context.Context, _ string) (string, error) {
			time.Sleep(20 * time.Millisecond)
			return fmt.Sprint(dispatch.InfoOf(ctx).Attempt), nil
		}))
		client := r.dial(conn.ClientConfig{})
		ahead := r.start(2, loadWork, client, "")
		assert.NotEqual(r, "0", r.call(loadWork, client, ""))
		assert.NoError(r, errors.Join(ahead()...))
	})
}

func TestRetriesBackOffWithJitterAndStop(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		arrivals := r.refusing(dispatch.Overloaded)
		_, err := loadWork.Call(r.Context(), r.dial(conn.ClientConfig{}), "")
		r.requireError(err, dispatch.Overloaded, dispatch.NotRun)
		at := arrivals.all()
		require.Len(r, at, 5)
		jitter := time.Duration(0)
		for i := range 4 {
			pause, least := at[i+1].Sub(at[i]), 10*time.Millisecond<<i
			assert.InDelta(r, least*3/2, pause, float64(least/2))
			jitter += pause - least
		}
		assert.Positive(r, jitter)
	})
}

func TestRetryHeedsTheHintAndTheDeadline(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		arrivals := r.refusing(&dispatch.Error{Code: dispatch.Overloaded, RetryAfter: time.Second})
		ctx, cancel := context.WithTimeout(r.Context(), 1900*time.Millisecond)
		defer cancel()
		_, err := loadWork.Call(ctx, r.dial(conn.ClientConfig{}), "")
		r.requireError(err, dispatch.Overloaded, dispatch.NotRun)
		at := arrivals.all()
		require.Len(r, at, 2)
		assert.GreaterOrEqual(r, at[1].Sub(at[0]), time.Second)
		assert.Equal(r, at[1], time.Now(), "it does not wait for an attempt that would be too late")
	})
}

func TestRetriesCannotMultiplyAnOverload(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		arrivals := r.refusing(dispatch.Overloaded)
		r.start(500, loadWork, r.dial(conn.ClientConfig{}), "")()
		assert.Len(r, arrivals.all(), 500+100)
	})
}

func TestHandlersErrorIsNeverRetried(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		var runs atomic.Int64
		r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{}, func(context.Context, string) (string, error) {
			runs.Add(1)
			return "", dispatch.Errorf(dispatch.Overloaded, dispatch.NotRun, "a call of its own was refused")
		}))
		client := r.dial(conn.ClientConfig{})
		for _, m := range []dispatch.Method[string, string]{loadWork, loadRead, loadOnce} {
			_, err := m.Call(r.Context(), client, "")
			r.requireError(err, dispatch.Overloaded, dispatch.Failed)
		}
		assert.EqualValues(r, 3, runs.Load())
	})
}

func TestLostReplyIsRetriedOnlyWhenSafe(t *testing.T) {
	for name, c := range map[string]struct {
		method dispatch.Method[string, string]
		answer string // none if the outcome is unknown
		runs   int
	}{
		"plain":                           {loadWork, "", 1},
		"idempotent":                      {loadRead, "2", 2},
		"at most once":                    {loadOnce, "1", 1},
		"at most once only at the caller": {dispatch.NewMethod[string, string](loadProtocol, "work", dispatch.AtMostOnce), "", 1},
		"idempotent only at the caller":   {dispatch.NewMethod[string, string](loadProtocol, "work", dispatch.Idempotent), "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			underLoad(t, func(r *loadRig) {
				var runs atomic.Int64
				r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{}, r.forgetful(&runs)))
				answer, err := c.method.Call(r.Context(), r.dial(conn.ClientConfig{}), "")
				assert.Equal(r, c.answer, answer)
				assert.Equal(r, c.answer == "", dispatch.OutcomeOf(err) == dispatch.Unknown, "%v", err)
				assert.EqualValues(r, c.runs, runs.Load())
			})
		})
	}
}

func TestCallStaysUnknownWhenItsRetriesAreRefused(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{}, func(context.Context, string) (string, error) {
			r.net.Cut()
			return "", nil
		}))
		_, err := loadRead.Call(r.Context(), r.dial(conn.ClientConfig{}), "")
		r.requireError(err, dispatch.Unavailable, dispatch.Unknown)
		assert.ErrorContains(r, err, "an earlier attempt got no answer")
	})
}

func TestAtMostOnceCallOutlivesItsConnectionAndAnswersTheRepeat(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		var runs atomic.Int64
		r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{}, func(ctx context.Context, _ string) (string, error) {
			n := runs.Add(1)
			for range 2 {
				r.loseReply()
				time.Sleep(time.Second)
			}
			return fmt.Sprint(n), ctx.Err()
		}))
		assert.Equal(r, "1", r.call(loadOnce, r.dial(conn.ClientConfig{}), ""))
		assert.EqualValues(r, 1, runs.Load())
	})
}

func TestAtMostOnceIsUnknownWithoutARecord(t *testing.T) {
	type world struct {
		*loadRig
		server  *conn.Server
		service *dispatch.Service
		handle  loadHandler
	}
	cfg := conn.ServerConfig{Authenticate: loadTokenIsIdentity}
	// Each case happens between the lost reply and the repeat, and names the caller.
	for name, meanwhile := range map[string]func(world) string{
		"the entry has expired": func(world) string {
			time.Sleep(13 * time.Minute)
			return "ann"
		},
		"the entry was pushed out": func(w world) string {
			other := w.dial(loadOneTry)
			for range 20 {
				_, err := loadOnce.Call(w.Context(), other, "other")
				assert.NoError(w, err)
			}
			return "ann"
		},
		"another server has the address": func(w world) string {
			assert.NoError(w, errors.Join(w.server.Stop(w.Context()), w.service.Stop(w.Context())))
			w.serve(cfg, w.pool(dispatch.Spec{}, w.handle))
			return "ann"
		},
		"the caller has another identity": func(world) string { return "bob" },
	} {
		t.Run(name, func(t *testing.T) {
			underLoad(t, func(r *loadRig) {
				var runs atomic.Int64
				w := world{loadRig: r, handle: func(ctx context.Context, request string) (string, error) {
					if request == "other" {
						return "", nil
					}
					return r.forgetful(&runs)(ctx, request)
				}}
				w.service = r.pool(dispatch.Spec{RetryCache: 2 << 10}, w.handle)
				w.server = r.serve(cfg, w.service)
				client := r.dial(conn.ClientConfig{PeerTimeout: time.Hour, Token: func(context.Context) (string, error) {
					if runs.Load() == 0 {
						return "ann", nil
					}
					return meanwhile(w), nil
				}})
				ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
				defer cancel()
				_, err := loadOnce.Call(ctx, client, "")
				r.requireError(err, dispatch.Unavailable, dispatch.Unknown)
				assert.ErrorContains(r, err, "no record")
				assert.EqualValues(r, 1, runs.Load())
			})
		})
	}
}

func TestAtMostOnceHoldsWhileConnectionsAreCutAtRandom(t *testing.T) {
	for _, cache := range []int{0, 2 << 10} {
		underLoad(t, func(r *loadRig) {
			var mu sync.Mutex
			runs, outcomes := map[string]int{}, map[string]dispatch.Outcome{}
			random := rand.New(rand.NewPCG(4, 0))
			r.serve(conn.ServerConfig{}, r.pool(dispatch.Spec{Handlers: 4, Queue: 8, RetryCache: cache},
				func(_ context.Context, request string) (string, error) {
					mu.Lock()
					runs[request]++
					cut := random.IntN(40) == 0
					mu.Unlock()
					if cut {
						r.loseReply()
					}
					time.Sleep(time.Millisecond)
					return strings.ToUpper(request), nil
				}))
			client := r.dial(conn.ClientConfig{})
			var wg sync.WaitGroup
			for caller := range 16 {
				wg.Go(func() {
					for i := range 60 {
						request := fmt.Sprintf("c%d-%d", caller, i)
						answer, err := loadOnce.Call(r.Context(), client, request)
						assert.True(r, err != nil || answer == strings.ToUpper(request))
						mu.Lock()
						outcomes[request] = dispatch.OutcomeOf(err)
						mu.Unlock()
					}
				})
			}
			wg.Wait()
			time.Sleep(time.Second)

			mu.Lock()
			defer mu.Unlock()
			allowed := map[dispatch.Outcome][]int{dispatch.Succeeded: {1}, dispatch.NotRun: {0}, dispatch.Unknown: {0, 1}}
			succeeded := 0
			for request, outcome := range outcomes {
				require.Contains(r, allowed[outcome], runs[request], "%s: %v", request, outcome)
				if outcome == dispatch.Succeeded {
					succeeded++
				}
			}
			assert.Greater(r, succeeded, 300)
		})
	}
}
