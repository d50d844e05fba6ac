package overload

import (
	"context"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func init() { harness.Register("longlink", longLinkWorkloads) }

const (
	linkDelay = 50 * time.Millisecond // each way
	bareTCP   = "bare TCP"
)

var (
	megabytes = harness.Gain("mb_per_second", "MB/s")
	endless   = dispatch.NewStream[struct{}, []byte](dispatch.Protocol{Name: "Link", Version: 1}, "endless")
)

// feeder serves an endless stream of one item, and opens it.
type feeder struct {
	name  string
	serve func(item []byte) (harness.Endpoint, error)
	// open returns a function that receives some bytes, and counts them.
	open func(harness.Endpoint) (receive func() (int, error), err error)
}

func longLinkWorkloads() []harness.Workload {
	nearTCP := []harness.Target{{Metric: megabytes, Bound: 0.7, Against: bareTCP}}
	return []harness.Workload{
		longLink("link-64KiB", 64<<10, 100e6, nearTCP),
		longLink("link-100B", 100, 100e6, nil),
		longLink("fast-link-64KiB", 64<<10, 400e6, nearTCP),
	}
}

func longLink(name string, size int, rate float64, targets []harness.Target) harness.Workload {
	w := harness.Workload{
		Name: name, About: fmt.Sprintf("one stream of %d B items, on a link of %.0f MB/s with a round trip of 100 ms", size, rate/1e6),
		Columns: []harness.Metric{megabytes}, Targets: targets,
	}
	for _, f := range []feeder{{harness.Subject, serveEndless, openEndless}, {echo.GRPC, serveEndlessGRPC, openEndlessGRPC}, {bareTCP, serveEndlessTCP, openEndlessTCP}} {
		entry := harness.Served(f.name,
			func() (harness.Endpoint, error) { return f.serve(make([]byte, size)) },
			func(r *harness.Round, server *harness.Server) error { return f.run(r, server, rate) })
		entry.Floor = f.name == bareTCP
		w.Entries = append(w.Entries, entry)
	}
	return w
}

// run measures the second half of a transfer, when windows have had time to grow.
func (f feeder) run(r *harness.Round, server *harness.Server, rate float64) error {
	link, err := startLink(server.Addr, rate)
	if err != nil {
		return err
	}
	receive, err := f.open(link)
	if err != nil {
		return err
	}
	for range 2 {
		total, start := 0, time.Now()
		for time.Since(start) < 4*r.Time {
			n, err := receive()
			if err != nil {
				return err
			}
			total += n
		}
		r.Set(megabytes, float64(total)/1e6/time.Since(start).Seconds())
	}
	return nil
}

// pacer holds a flow to a rate in bytes a second.
type pacer struct {
	rate float64
	next time.Time
}

func (p *pacer) wait(bytes int) {
	if earliest := time.Now().Add(-5 * time.Millisecond); p.next.Before(earliest) { // it makes up only for a late timer
		p.next = earliest
	}
	p.next = p.next.Add(time.Duration(float64(bytes) / p.rate * float64(time.Second)))
	time.Sleep(time.Until(p.next))
}

// startLink starts a proxy that paces and delays both directions.
func startLink(to string, rate float64) (harness.Endpoint, error) {
	return harness.AcceptEach(func(near net.Conn) {
		far, err := net.Dial("tcp", to)
		if err != nil {
			near.Close() // the client reports a broken link
			return
		}
		go carry(far, near, rate)
		carry(near, far, rate)
	})
}

func carry(to, from net.Conn, rate float64) {
	type packet struct {
		data []byte
		due  time.Time
	}
	underWay, spare := make(chan packet, 8192), make(chan []byte, 8192)
	defer close(underWay)
	go func() {
		defer to.Close()
		for p := range underWay {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // the ends report a broken link
			select {
			case spare <- p.data:
			default:
			}
		}
	}()
	for pace := (pacer{rate: rate}); ; {
		var buf []byte
		select {
		case buf = <-spare:
		default:
			buf = make([]byte, 64<<10)
		}
		n, err := from.Read(buf[:cap(buf)])
		if err != nil {
			return
		}
		pace.wait(n)
		underWay <- packet{buf[:n], time.Now().Add(linkDelay)}
	}
}

func serveEndless(item []byte) (harness.Endpoint, error) {
	return harness.OfferPool(conn.ServerConfig{}, endless.Handle(func(ctx context.Context, _ struct{}, out *dispatch.Sender[[]byte]) (err error) {
		for err == nil {
			err = out.Send(ctx, item)
		}
		return err
	}))
}

func openEndless(e harness.Endpoint) (func() (int, error), error) {
	to, err := harness.Dial(e)
	if err != nil {
		return nil, err
	}
	in, err := endless.Open(context.Background(), to, struct{}{})
	return func() (int, error) {
		item, err := in.Recv(context.Background())
		return len(item), err
	}, err
}

func serveEndlessGRPC(item []byte) (harness.Endpoint, error) {
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "Link", Streams: []grpc.StreamDesc{{
		StreamName: "endless", ServerStreams: true,
		Handler: func(_ any, out grpc.ServerStream) (err error) {
			for err == nil {
				err = out.SendMsg(wrapperspb.Bytes(item))
			}
			return err
		},
	}}}, nil)
	return harness.Listen(server.Serve)
}

func openEndlessGRPC(e harness.Endpoint) (func() (int, error), error) {
	cc, err := echo.NewPlainGRPCClient(e.Addr)
	if err != nil {
		return nil, err
	}
	in, err := cc.NewStream(context.Background(), &grpc.StreamDesc{ServerStreams: true}, "/Link/endless")
	return func() (int, error) {
		var item wrapperspb.BytesValue
		err := in.RecvMsg(&item)
		return len(item.Value), err
	}, err
}

// serveEndlessTCP writes whole buffers of items, as a program with a buffered writer would.
func serveEndlessTCP([]byte) (harness.Endpoint, error) {
	return harness.AcceptEach(func(c net.Conn) {
		defer c.Close()
		buf := make([]byte, 64<<10)
		for err := error(nil); err == nil; {
			_, err = c.Write(buf)
		}
	})
}

func openEndlessTCP(e harness.Endpoint) (func() (int, error), error) {
	c, err := net.Dial("tcp", e.Addr)
	buf := make([]byte, 64<<10)
	return func() (int, error) { return c.Read(buf) }, err
}
