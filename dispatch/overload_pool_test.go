package dispatch_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// stallingLink holds up the dispatcher that completes a job on it.
type stallingLink struct {
	transport.Sink
	stall time.Duration
}

func (l stallingLink) Complete(transport.Requests) { time.Sleep(l.stall) }

// starve imitates a lack of processors, which fake time does not have: for the
// given time, from a millisecond on, s does not hear that a handler has finished.
func (r *rig) starve(s *dispatch.Service, stall time.Duration) {
	table, err := bridge.NewTable(s)
	require.NoError(r, err)
	endpoint := table.Endpoints()[0]
	send := codec.Frame{Kind: codec.Send, Body: []byte{1}} // the number 1, in CBOR
	job := new(transport.Request)
	bridge.NewSession(stallingLink{stall: stall}, dispatch.Peer{}, "stall").Prepare(job, endpoint, &send, 0, time.Now())
	var jobs transport.Requests
	jobs.Push(job)
	bridge.Submit(s, jobs)
}

func TestPoolStopsGrowingWhileItsHandlersWaitForAProcessor(t *testing.T) {
	few := 4 * runtime.GOMAXPROCS(0)
	first, second := few+10, few+50
	for name, c := range map[string]struct {
		work, stall int // in milliseconds
		left, busy  int // handlers after the first calls, and for the second
	}{
		"waited far longer than it ran": {work: 2, stall: 40, left: few, busy: few},
		"waited briefly":                {work: 2, stall: 3, left: first + 1, busy: second},
		"ran for long":                  {work: 30, stall: 100, left: first + 1, busy: second},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, false, func(r *rig) {
				s, to := r.pool(dispatch.Spec{}, labWork.Handle(napping))
				begin := func(count, work int) (calls []<-chan error) {
					for range count {
						calls = append(calls, r.begin(r.ctx, to, work))
					}
					return calls
				}
				finish := func(calls []<-chan error) {
					for _, done := range calls {
						require.NoError(r, <-done)
					}
					synctest.Wait()
				}

				calls := begin(first, c.work)
				r.starve(s, time.Duration(c.stall)*time.Millisecond)
				finish(calls)
				assert.Equal(r, c.left, r.stats(s).Handlers)

				calls = begin(second, 1000)
				assert.Equal(r, c.busy, r.stats(s).Busy)
				time.Sleep(300 * time.Millisecond)
				assert.Equal(r, second, r.stats(s).Busy, "it grows again, though no call has come or ended")
				finish(calls)
			})
		})
	}
}
