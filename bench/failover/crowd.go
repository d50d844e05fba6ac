package failover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/registry"
)

var (
	firstBytes  = harness.Cost("first_read_bytes", "first read B")
	changeBytes = harness.Cost("change_bytes", "B a change")
	changeShare = harness.Cost("change_over_first_read", "change ÷ first read")
	changeTime  = harness.Cost("change_us", "µs a change")
)

func crowdWorkload() harness.Workload {
	return harness.Workload{
		Name:    "crowd",
		About:   "what a watcher of a name with 1,000 bindings reads when one more comes or goes, and how soon it knows",
		Columns: []harness.Metric{firstBytes, changeBytes, changeShare, changeTime},
		Targets: []harness.Target{{Metric: changeShare, Bound: 0.01}},
		Entries: []harness.Entry{entry(harness.Subject, crowd)},
	}
}

type meteredConn struct {
	net.Conn
	read *atomic.Int64
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

func crowd(r *harness.Round, url string) error {
	ctx, size, rounds := context.Background(), r.Count(1000), r.Count(200)
	var read atomic.Int64
	providers, err := registry.Open(harness.System(), url, conn.ClientConfig{})
	consumer, err2 := registry.Open(harness.System(), url, conn.ClientConfig{Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := new(net.Dialer).DialContext(ctx, network, address)
		return meteredConn{c, &read}, err
	}})
	if err := errors.Join(err, err2); err != nil {
		return err
	}
	bind := func(i int) (*registry.Binding, error) { // nobody dials these
		return registry.Bind(ctx, harness.System(), providers, protocol.Name, fmt.Sprint("127.0.0.1:", 20000+i))
	}
	for i := range size {
		if _, err := bind(i); err != nil {
			return err
		}
	}

	counts, count := make(chan int, 1), 0
	if _, err := registry.Watch(harness.System(), consumer, protocol.Name, func(_ context.Context, c registry.Change, _ error) {
		count += len(c.Added) - len(c.Removed)
		counts <- count
	}); err != nil {
		return err
	}
	expect := func(want int) error {
		if got := <-counts; got != want {
			return fmt.Errorf("the watcher knows %d providers of %d", got, want)
		}
		return nil
	}
	if err := expect(size); err != nil {
		return err
	}
	r.Set(firstBytes, float64(read.Swap(0)))

	start := time.Now()
	for range rounds {
		binding, err := bind(size)
		if err != nil {
			return err
		}
		if err := errors.Join(expect(size+1), binding.Stop(ctx), expect(size)); err != nil {
			return err
		}
	}
	r.Set(changeTime, harness.Micros(time.Since(start))/float64(2*rounds))
	r.Set(changeBytes, float64(read.Load())/float64(2*rounds))
	r.Set(changeShare, r.Get(changeBytes)/r.Get(firstBytes))
	return nil
}
