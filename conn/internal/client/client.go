// Package client is the actors of a conn.Client. In the order that a request meets them:
//
//	client.go call.go              starting; what runs on the caller's goroutine
//	loop.go                        the actor that owns the requests in flight
//	methods.go permits.go          each service's window, and sends that wait for nobody
//	overfill.go                    sends that a handler makes on its own protocol
//	dial.go handshake.go tls.go    opening a connection
//	connection.go sends.go         what is pending on one
//	close.go recovery.go           closing one, and what follows a break
//	drain.go                       the client's own end
package client

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// What the unread items of a client's streams may hold, beyond a little for each.
const (
	streamGrowth    = 128 << 20 // in windows that have grown
	streamOverdraft = 32 << 20  // beyond those, on each connection
)

// An idle client pays for every slot of these.
const (
	// mailboxSize fits in 4 KiB. A larger mailbox is hardly faster.
	mailboxSize = 160
	// spareRequests bounds the free list. It holds only the requests that are between
	// two calls, so it serves many more callers than this.
	spareRequests = 128
)

// Config is conn.ClientConfig, with its defaults filled in.
type Config struct {
	TLS         *tls.Config
	Plaintext   bool
	Token       func(context.Context) (string, error)
	Dialer      func(ctx context.Context, network, address string) (net.Conn, error)
	Wire        wire.Wire
	Attempts    int
	FailFast    bool
	Reroute     func(ctx context.Context, sends []*dispatch.Call) error
	MaxFrame    int
	Streams     int
	Idle        time.Duration
	PeerTimeout time.Duration
}

// Address is where a client connects.
type Address struct {
	Given         string // as the user wrote it
	Network, Dial string // for the dialer
	Host          string
}

// Client is what a client's loop shares with its callers.
type Client struct {
	actor.Handle

	// All fixed.
	loop    socket.Owner
	cfg     Config
	address Address
	id      string
	buffers socket.Buffers
	spare   chan *request // a free list
	permits *permitList
	streams transport.Slots
	growth  *transport.Pool // of the windows of its streams
}

// Start starts a client, which does not connect yet.
func Start(parent actor.Parent, address Address, cfg Config) (*Client, error) {
	return start(parent, address, cfg, 0)
}

// start is Start for a client whose first request has the id after lastID.
func start(parent actor.Parent, address Address, cfg Config, lastID uint64) (_ *Client, err error) {
	c := &Client{
		cfg: cfg, address: address, id: rand.Text(),
		buffers: socket.NewBuffers(16), spare: make(chan *request, spareRequests), permits: newPermitList(),
		streams: make(transport.Slots, cfg.Streams), growth: transport.NewPool(streamGrowth),
	}
	l := newLoop(c)
	l.lastID = lastID
	spec := actor.Spec{Name: "client " + address.Given + "#", Mailbox: mailboxSize, Children: actor.Policy{Strategy: actor.Dynamic}}
	c.loop, err = actor.Loop(parent, spec, l.start)
	if err != nil {
		return nil, err
	}
	c.Handle = c.loop.Handle
	actor.Attach(c.Handle, c.report)
	return c, nil
}

// Address returns the address as it was given.
func (c *Client) Address() string { return c.address.Given }

func (c *Client) stopped(outcome dispatch.Outcome) *dispatch.Error {
	return dispatch.Errorf(dispatch.Unavailable, outcome, "the client for %s: %w", c.address.Dial, actor.ErrStopped)
}

// inspection asks the loop for its client's part of a snapshot.
type inspection struct{ reply actor.Reply[inspect.Client] }

func (c *Client) report(ctx context.Context) (inspect.Client, error) {
	return actor.Ask(ctx, c.loop, func(r actor.Reply[inspect.Client]) socket.Event { return socket.Event{Message: inspection{r}} })
}

func (l *loop) report() inspect.Client {
	r := inspect.Client{Path: l.C.Path(), Addr: l.client.address.Dial, Requests: l.lastID, Open: len(l.connections)}
	for _, n := range l.connections {
		r.InFlight += n.streams
		r.Unwritten += n.socket.Unwritten()
	}
	for _, w := range l.methods.windows {
		r.InFlight += w.InFlight()
		r.Waiting += w.Len()
	}
	// A client without work does not dial, so an old failure says nothing of the server.
	if d := &l.dialer; d.failures > 0 && (l.current != nil || l.Now.Sub(d.next) < dispatch.RecentSpan) {
		r.Trouble = d.err.Message
	}
	return r
}
