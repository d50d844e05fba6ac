package overload

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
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
	besides := func(name, about string, hog func(context.Context, *harness.Round, string) error) harness.Workload {
		return harness.Workload{
			Name: name, About: about + ", while another client makes 100 kB calls, 100 a second",
			Columns: []harness.Metric{budgetUsed, peakHeap, quietFailed, quietP99},
			Targets: []harness.Target{{Metric: quietFailed}},
			Entries: []harness.Entry{{Peer: harness.Subject, Serve: serveMemory, Run: func(r *harness.Round) error { return besideHog(r, hog) }}},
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
	all := []harness.Entry{{Peer: harness.Subject, Serve: serveMemory, Run: func(r *harness.Round) error {
		return b.run(r, stagecoachPeer, 1, func(addr string) (harness.Call, error) {
			to, err := conn.Dial(system(), addr, conn.ClientConfig{
				Dialer: func(ctx context.Context, _, addr string) (net.Conn, error) { return b.through(ctx, addr) },
			})
			return func(ctx context.Context) error { return b.stagecoach(ctx, to) }, err
		})
	}}}
	if b.grpc == nil {
		return all
	}
	return append(all, harness.Entry{Peer: echo.GRPC + ", a quarter of the callers", Floor: true, Serve: serveMemoryGRPC, Run: func(r *harness.Round) error {
		return b.run(r, grpcPeer, grpcShare, func(addr string) (harness.Call, error) {
			cc, err := newGRPCClient(addr, b.through)
			return func(ctx context.Context) error { return b.grpc(ctx, cc) }, err
		})
	}})
}

func newGRPCClient(addr string, through dialer) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(through))
}

// run counts a call as lost if it is neither answered nor refused as not run, or if the
// server has run more calls than were answered.
func (b burst) run(r *harness.Round, p peer, share int, dial func(addr string) (harness.Call, error)) error {
	server, observer, err := startObserved(r, p)
	if err != nil {
		return err
	}
	calls := make([]harness.Call, r.Count(b.clients/share))
	for i := range calls {
		if calls[i], err = dial(server.Addr); err != nil {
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
	r.Set(peakHeap, float64(peak)/(1<<20))
	r.Set(heapRatio, float64(peak)/defaultBudget)
	r.Set(answeredCalls, float64(answers.Load()))
	r.Set(refused, float64(refusals.Load()))
	r.Set(lost, float64(max(failures.Load(), runs-answers.Load())))
	return err
}

func startObserved(r *harness.Round, p peer) (*harness.Server, client, error) {
	server, err := r.StartServer("")
	if err != nil {
		return nil, nil, err
	}
	observer, err := p.dial(server.Addr, dialTCP)
	return server, observer, err
}

func askNumber(observer client, method string) (int64, error) {
	number, err := observer(context.Background(), method, nil)
	if err != nil {
		return 0, err
	}
	return int64(binary.LittleEndian.Uint64(number)), nil
}

// besideHog lets hog take all that it can, and then makes calls from a new client.
func besideHog(r *harness.Round, hog func(ctx context.Context, r *harness.Round, addr string) error) error {
	server, observer, err := startObserved(r, stagecoachPeer)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if err := hog(ctx, r, server.Addr); err != nil {
		return err
	}
	time.Sleep(8 * r.Time)
	to, err := conn.Dial(system(), server.Addr, conn.ClientConfig{})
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
	r.Set(peakHeap, float64(peak)/(1<<20))
	r.Set(quietFailed, float64(quiet.failed))
	r.Set(quietP99, quiet.summary().P99)
	return err
}

func floodOneService(ctx context.Context, r *harness.Round, addr string) error {
	body := make([]byte, 64<<10)
	for range r.Count(10) {
		to, err := conn.Dial(system(), addr, conn.ClientConfig{})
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
func floodFromOneCaller(ctx context.Context, r *harness.Round, addr string) error {
	to, err := conn.Dial(system(), addr, conn.ClientConfig{})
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

func dialSlowly(ctx context.Context, addr string) (net.Conn, error) {
	c, err := dialTCP(ctx, addr)
	return &slowConn{c, pacer{rate: 20e6}}, err
}

func (c *slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), 256<<10)])
	c.pace.wait(n)
	return n, err
}
