package scenario

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestRefusalHoldsBackAClientsLargeRequestsForAWhile(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		var arrivals loadLog[time.Time]
		jam := make(loadJam)
		r.serve(conn.ServerConfig{Authorize: func(dispatch.Info) error {
			if arrivals.add(time.Now()) == 1 {
				return &dispatch.Error{Code: dispatch.Overloaded, RetryAfter: time.Second}
			}
			return nil
		}}, r.pool(dispatch.Spec{}, jam.handle))
		client, large := r.dial(loadOneTry), strings.Repeat("x", 1<<20)
		_, err := loadWork.Call(r.Context(), client, large)
		r.requireError(err, dispatch.Overloaded, dispatch.NotRun)

		held := r.start(10, loadWork, client, large)
		r.call(loadWork, client, "quick")
		assert.Len(r, arrivals.all(), 2, "only the small call went")
		time.Sleep(1500 * time.Millisecond)
		assert.Len(r, arrivals.all(), 3, "and then one large one")
		time.Sleep(10 * time.Second)
		assert.Len(r, arrivals.all(), 12, "it ends though nothing is answered")
		close(jam)
		assert.Equal(r, make([]error, 10), held())
	})
}
