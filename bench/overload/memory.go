package overload

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func init() { harness.Register("memory", memoryWorkloads) }

const (
	replySize = 8 << 20
	// grpcShare keeps grpc-go, whose memory grows with its callers, within a small machine.
	grpcShare = 4
)

var (
	answeredCalls = harness.Gain("answered", "answered")
	budgetUsed    = harness.Cost("budget_used_mib", "budget in use MiB")
)

func memoryWorkloads() []harness.Workload {
	burstOf := func(name, about string, b burst) harness.Workload {
		return harness.Workload{
			Name: name, About: about, Entries: b.entries(),
			Columns: []harness.Metric{peakHeap, heapRatio, answeredCalls, refused, lost},
			Targets: []harness.Target{{Metric: heapRatio, Bound: 2}, {Metric: lost}},
		}
	}
	besides := func(name, about string, h hog) harness.Workload {
		return harness.Workload{
			Name: name, About: about + ", while another client makes 100 kB calls, 100 a second",
			Columns: []harness.Metric{budgetUsed, peakHeap, quietFailed, quietP99},
			Targets: []harness.Target{{Metric: quietFailed}},
			Entries: []harness.Entry{harness.Served(harness.Subject, serveMemory, h.run)},
		}
	}
	return []harness.Workload{
		burstOf("replies", "1,000 callers on 100 clients each ask for an 8 MiB reply", fetches(dialTCP)),
		burstOf("replies-slow", "the same, and each client reads 20 MB/s", fetches(dialSlowly)),
		burstOf("swell-cbor", "64 callers each send 500 kB of CBOR that decodes to 48 MB", cborBodies()),
		burstOf("swell-protobuf", "64 callers each send 300 kB of protobuf that decodes to over 40 MB", protobufBodies()),
		besides("hog-service", "10 clients flood one slow actor with 64 KiB sends", floodOneService),
		besides("hog-caller", "one client fills a service with unread duplexes and 1 MiB calls that never end", floodFromOneCaller),
	}
}

// burst is many callers who each make one call, all at once.
type burst struct {
	callers, clients int
	through          dialer
	stagecoach       func(context.Context, dispatch.Target) error
	grpc             func(context.Context, *grpc.ClientConn) error // nil if it has no such codec
}

func fetches(through dialer) burst {
	return burst{
		callers: 1000, clients: 100, through: through,
		stagecoach: func(ctx context.Context, to dispatch.Target) error {
			reply, err := fetch.Call(ctx, to, nil)
			return whole(reply, err)
		},
		grpc: func(ctx context.Context, cc *grpc.ClientConn) error {
			var reply wrapperspb.BytesValue
			err := cc.Invoke(ctx, "/Load/fetch", wrapperspb.Bytes(nil), &reply, grpc.MaxCallRecvMsgSize(2*replySize))
			return whole(reply.Value, err)
		},
	}
}

func whole(reply []byte, err error) error {
	if err == nil && len(reply) != replySize {
		return errors.New("a reply has the wrong size")
	}
	return err
}

func cborBodies() burst {
	put, empty := dispatch.NewMethod[[]struct{}, int](memoryProtocol, "put"), make([]struct{}, 500_000)
	return burst{callers: 64, clients: 8, through: dialTCP, stagecoach: func(ctx context.Context, to dispatch.Target) error {
		_, err := put.Call(ctx, to, empty)
		return err
	}}
}

func protobufBodies() burst {
	set := &fileSet{File: slices.Repeat([]*descriptorpb.FileDescriptorProto{{}}, 150_000)}
	return burst{
		callers: 64, clients: 8, through: dialTCP,
		stagecoach: func(ctx context.Context, to dispatch.Target) error {
			_, err := putFiles.Call(ctx, to, set)
			return err
		},
		grpc: func(ctx context.Context, cc *grpc.ClientConn) error {
			return cc.Invoke(ctx, "/Load/files", set, new(wrapperspb.BytesValue))
		},
	}
}

func (b burst) entries() []harness.Entry {
	ours := harness.Served(harness.Subject, serveMemory, func(r *harness.Round, server *harness.Server) error {
		return b.run(r, server, stagecoachPeer, 1, func() (harness.Call, error) {
			to, err := conn.Dial(harness.System(), server.Addr, conn.ClientConfig{Dialer: b.through})
			return func(ctx context.Context) error { return b.stagecoach(ctx, to) }, err
		})
	})
	if b.grpc == nil {
		return []harness.Entry{ours}
	}
	theirs := harness.Served(echo.GRPC+", a quarter of the callers", serveMemoryGRPC, func(r *harness.Round, server *harness.Server) error {
		return b.run(r, server, grpcPeer, grpcShare, func() (harness.Call, error) {
			cc, err := newGRPCClient(server.Addr, b.through)
			return func(ctx context.Context) error { return b.grpc(ctx, cc) }, err
		})
	})
	theirs.Floor = true
	return []harness.Entry{ours, theirs}
}

// run counts a call as lost if it is neither answered nor refused as not run, or if the
// server has run more calls than were answered.
func (b burst) run(r *harness.Round, server *harness.Server, p peer, share int, dial func() (harness.Call, error)) error {
	observer, err := p.dial(server.Addr, dialTCP)
	if err != nil {
		return err
	}
	calls := make([]harness.Call, r.Count(b.clients/share))
	for i := range calls {
		if calls[i], err = dial(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var answers, refusals, failures atomic.Int64
	var wg sync.WaitGroup
	for i := range r.Count(b.callers / share) {
		wg.Go(func() {
			switch err := calls[i%len(calls)](ctx); {
			case err == nil:
				answers.Add(1)
			case errors.Is(err, dispatch.Overloaded) && dispatch.OutcomeOf(err) == dispatch.NotRun:
				refusals.Add(1)
			default:
				failures.Add(1)
			}
		})
	}
	peak, err := peakHeapDuring(observer, r.Time/10, wg.Wait)
	if err != nil {
		return err
	}
	runs, err := askNumber(observer, tally)
	setPeakHeap(r, peak)
	r.Set(answeredCalls, float64(answers.Load()))
	r.Set(refused, float64(refusals.Load()))
	r.Set(lost, float64(max(failures.Load(), runs-answers.Load())))
	return err
}

// A hog starts to take all that it can of a server, until ctx ends.
type hog func(ctx context.Context, r *harness.Round, server harness.Endpoint) error

// run gives the hog a lead, and then makes calls from a new client.
func (h hog) run(r *harness.Round, server *harness.Server) error {
	observer, err := dialStagecoach(server.Addr, dialTCP)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if err := h(ctx, r, server.Endpoint); err != nil {
		return err
	}
	time.Sleep(8 * r.Time)
	to, err := harness.Dial(server.Endpoint)
	if err != nil {
		return err
	}
	body := make([]byte, 100_000)
	quiet := &openLoop{rate: 100, timeout: harness.CallTimeout, call: func(ctx context.Context) error {
		_, err := store.Call(ctx, to, body)
		return err
	}}
	peak, err := peakHeapDuring(observer, 2*r.Time, func() { offer(8*r.Time, quiet) })
	if err != nil {
		return err
	}
	used, err := askNumber(observer, probe)
	r.Set(budgetUsed, float64(used)/(1<<20))
	setPeakHeap(r, peak)
	r.Set(quietFailed, float64(quiet.failed))
	r.Set(quietP99, quiet.summary().P99)
	return err
}

func floodOneService(ctx context.Context, r *harness.Round, server harness.Endpoint) error {
	body := make([]byte, 64<<10)
	for range r.Count(10) {
		to, err := harness.Dial(server)
		if err != nil {
			return err
		}
		go func() {
			for audit.Send(ctx, to, body) == nil {
			}
		}()
	}
	return nil
}

// floodFromOneCaller goes on until it is refused, or held up by its windows.
func floodFromOneCaller(ctx context.Context, r *harness.Round, server harness.Endpoint) error {
	to, err := harness.Dial(server)
	if err != nil {
		return err
	}
	body := make([]byte, 1<<20)
	for range r.Count(16_000) {
		out, _, err := deaf.Open(ctx, to)
		if err != nil {
			break
		}
		for out.TrySend(body[:4000]) == nil {
		}
	}
	for range r.Count(100) {
		go func() { _, _ = stall.Call(ctx, to, body) }() // its failure is no part of the result
	}
	return nil
}

// slowConn reads 20 MB/s.
type slowConn struct {
	net.Conn
	pace pacer
}

func dialSlowly(ctx context.Context, network, addr string) (net.Conn, error) {
	c, err := dialTCP(ctx, network, addr)
	return &slowConn{c, pacer{rate: 20e6}}, err
}

func (c *slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), 256<<10)])
	c.pace.wait(n)
	return n, err
}
