package overload

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"sync/atomic"

	"github.com/stagecoach/stagecoach/bench/harness"
)

var (
	cuts         = harness.Gain("cuts", "cuts")
	acknowledged = harness.Gain("percent_acknowledged", "% acknowledged")
	ranTwice     = harness.Cost("ran_twice", "ran twice")
)

// increments leaves retries to the library, and checks each id against the server's count.
func increments(r *harness.Round, p peer, server *harness.Server) error {
	var cut, next atomic.Int64
	clients, err := p.connect(server, 1, func(ctx context.Context, network, addr string) (net.Conn, error) {
		c, err := dialTCP(ctx, network, addr)
		f := &fuse{Conn: c, blown: &cut}
		f.left.Store(1<<10 + rand.Int64N(64<<10))
		return f, err
	})
	if err != nil {
		return err
	}
	acked := make([]bool, r.Count(100_000))
	_ = harness.Parallel(64, func(int) error {
		for id := next.Add(1) - 1; id < int64(len(acked)); id = next.Add(1) - 1 {
			acked[id] = clients[0].call(incr, binary.LittleEndian.AppendUint32(nil, uint32(id))).Once() == nil
		}
		return nil
	})
	runs, err := p.runs(server, len(acked))
	if err != nil {
		return err
	}
	var answers, twice, missing float64
	for id, ok := range acked {
		if runs[id] > 1 {
			twice++
		}
		if ok {
			answers++
		}
		if ok && runs[id] == 0 {
			missing++
		}
	}
	r.Set(cuts, float64(cut.Load()))
	r.Set(acknowledged, 100*answers/float64(len(acked)))
	r.Set(ranTwice, twice)
	r.Set(lost, missing)
	return nil
}

// fuse is a connection that breaks after so many bytes, in either direction.
type fuse struct {
	net.Conn
	left  atomic.Int64
	blown *atomic.Int64
}

// burn returns how many of n bytes get through.
func (f *fuse) burn(n int) int {
	left := int(f.left.Add(-int64(n)))
	if left < 0 && left+n >= 0 {
		f.blown.Add(1)
	}
	return min(max(left+n, 0), n)
}

func (f *fuse) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	if through := f.burn(n); through < n {
		f.Close()
		return through, net.ErrClosed
	}
	return n, err
}

func (f *fuse) Write(p []byte) (int, error) {
	n, err := f.Conn.Write(p[:f.burn(len(p))])
	if err == nil && n < len(p) {
		f.Close()
		err = net.ErrClosed
	}
	return n, err
}
