package observe

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn/inspect"
)

var (
	pollCPU    = harness.Cost("poll_cpu_ms", "server CPU ms a poll")
	pollPeriod = harness.Gain("poll_period_s", "s between polls")
	pageShare  = harness.Cost("page_percent", "page % of CPU")
)

// withPage measures the load, and then polls alone, since their cost is less than
// the noise between two rounds. The browser's own work is not counted.
func withPage(r *harness.Round, idle int, open bool) error {
	calls, web, err := start(r, r.Count(idle))
	if err != nil {
		return err
	}
	if !open {
		for _, m := range []harness.Metric{pollCPU, pollPeriod, pageShare} {
			r.Set(m, 0)
		}
		return r.Calls(calls)
	}

	loading, stop := context.WithCancel(context.Background())
	defer stop()
	var period time.Duration
	err = harness.Parallel(2, func(i int) (err error) {
		if i == 0 {
			defer stop()
			return r.Calls(calls)
		}
		// The first poll follows the warm-up, so even a short round has one.
		for pause := r.Time / 4; err == nil; pause = period {
			select {
			case <-time.After(pause):
			case <-loading.Done():
				if period > 0 {
					return nil
				}
			}
			period, err = poll(web)
		}
		return err
	})
	if err != nil {
		return err
	}

	const polls = 8
	spent, err := r.Measure(func() (err error) {
		for i := 0; i < polls && err == nil; i++ {
			_, err = poll(web)
		}
		return err
	})
	each := harness.Micros(spent.Servers.CPU) / polls
	r.Set(pollCPU, each/1000)
	r.Set(pollPeriod, period.Seconds())
	r.Set(pageShare, 100*each/period.Seconds()/(cpuPerCall(r)*r.Get(harness.Rate)))
	return err
}

// poll fetches a snapshot as the page's script does, and returns the pause that
// the script would then make.
func poll(web string) (time.Duration, error) {
	response, err := http.Get("http://" + web + "/snapshot.json")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var s inspect.Snapshot
	if err := json.NewDecoder(response.Body).Decode(&s); err != nil {
		return 0, err
	}
	if len(s.Services) != 1 || len(s.Servers) != 1 {
		return 0, errors.New("the snapshot lacks the service or the server")
	}
	return min(max(time.Second, 50*s.Took), 30*time.Second), nil
}
