package overload

import (
	"context"
	"encoding/json"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// probeOrder has a second, idle server make health checks. In a process of their
// own they do not wait for a turn behind the flood's callers.
type probeOrder struct {
	Addr string
	For  time.Duration
}

func (p peer) serveProbe(_ context.Context, request []byte) ([]byte, error) {
	var order probeOrder
	if err := json.Unmarshal(request, &order); err != nil {
		return nil, err
	}
	c, err := p.dial(order.Addr, dialTCP)
	if err != nil {
		return nil, err
	}
	checks := healthChecks(c)
	offer(order.For, checks)
	return json.Marshal(checks.summary())
}

// newProbe returns a function that checks on target for a while.
func (p peer) newProbe(r *harness.Round, target *harness.Server) (func(time.Duration) (summary, error), error) {
	prober, err := r.StartServer("")
	if err != nil {
		return nil, err
	}
	clients, err := p.connect(prober, 1, dialTCP)
	return func(d time.Duration) (s summary, err error) {
		ctx, cancel := context.WithTimeout(context.Background(), d+2*harness.CallTimeout)
		defer cancel()
		order, _ := json.Marshal(probeOrder{target.Addr, d})
		report, err := clients[0](ctx, probe, order)
		if err != nil {
			return s, err
		}
		err = json.Unmarshal(report, &s)
		return s, err
	}, err
}
