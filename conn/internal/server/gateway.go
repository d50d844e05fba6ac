package server

import (
	"context"
	"crypto/rand"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// gateway is the actor for all of a server's exchanges. For each caller that has some in
// flight it runs a connection, whose frames go to them and not to a socket. So they are
// admitted, charged and counted by the same code as any request.
type gateway struct {
	socket.Loop
	server   *Server
	secret   string // starts each client id, so that no client on a socket can pass for a visitor
	visitors map[visitorKey]*visitor
	touched  []*visitor // in this burst
	departed Totals     // of past visitors, and of requests that were refused before they had one
	draining bool
	sweeper  *socket.Alarm
}

// keptVisitors is up to how many there may be for a vacant one to stay until the next
// sweep. Its caller will most likely be back sooner.
const keptVisitors = 1024

type gatewayMessage func(*gateway)

// Undelivered makes no dead letter of a message to a gateway that has ended.
func (gatewayMessage) Undelivered() []any { return nil }

// gatewayRef is a gateway as other goroutines see it.
type gatewayRef struct {
	actor.Ref[socket.Event]
	parent actor.Parent // of readers
}

// entrance is what a new exchange needs. It is zero while the server is stopping.
type entrance struct {
	table   *bridge.Table
	gateway gatewayRef
}

// enter spares most exchanges a question to the catalog.
func (s *Server) enter(ctx context.Context) (e entrance, ok bool) {
	e, ok = chans.Poll(s.entrances)
	if !ok || e.table.Latest() != e.table || chans.IsClosed(e.gateway.Done()) {
		e, _ = askCatalog(ctx, s, (*catalog).entrance)
	}
	if e.table == nil {
		return e, false
	}
	chans.Offer(s.entrances, e)
	return e, true
}

// entrance starts the gateway on first use, and after a restart.
func (c *catalog) entrance() entrance {
	if c.gateway.parent == nil || chans.IsClosed(c.gateway.Done()) {
		started, err := c.server.startGateway()
		if err != nil {
			return entrance{}
		}
		c.gateway = started
	}
	return entrance{c.table, c.gateway}
}

func (s *Server) startGateway() (ref gatewayRef, err error) {
	spec := actor.Spec{Name: "gateway#", Mailbox: 256, Restart: actor.Temporary, Children: actor.Policy{Strategy: actor.Dynamic}}
	ref.Ref, err = actor.Loop(s.connections, spec, func(c *actor.Context[socket.Event]) (func(context.Context) error, error) {
		g := &gateway{server: s, secret: rand.Text(), visitors: make(map[visitorKey]*visitor)}
		g.Loop = socket.Loop{C: c, Handler: g}
		ref.parent = c
		s.culler.Join(c.Self())
		c.OnShutdown(g.Turn(g.drain))
		c.Defer(g.cleanUp)
		return g.run, nil
	})
	return ref, err
}

func (g *gateway) run(context.Context) error {
	defer func() {
		s, totals := g.server, g.departed
		for _, v := range g.visitors {
			v.conn.requests.abandon()
			totals.add(v.conn.totals)
		}
		s.culler.Leave(g.C.Self(), func() { s.departed.add(totals) })
	}()
	return g.Run()
}

func (g *gateway) cleanUp() {
	for _, v := range g.visitors {
		v.conn.cleanUp()
	}
}

// Handle takes one event. It ignores the culler, since a visitor is never idle.
func (g *gateway) Handle(e socket.Event) {
	switch m := e.Message.(type) {
	case gatewayMessage:
		m(g)
	case forVisitor:
		g.touch(m.visitor)
		m.visitor.conn.Handle(socket.Event{Message: m.message})
	case inspection:
		m.reply.Send(g.stats())
	}
}

// Expecting implements loop.Actor.
func (*gateway) Expecting() bool { return false }

// Flush ends a burst of events.
func (g *gateway) Flush() error {
	for _, v := range g.touched {
		v.settle()
		v.touched = false
		if len(g.visitors) > keptVisitors {
			g.dropIfVacant(v)
		}
	}
	clear(g.touched)
	g.touched = g.touched[:0]
	if g.draining && g.drained() {
		return actor.Done
	}
	if len(g.visitors) > 0 && !g.sweeper.IsSet() {
		g.Set(&g.sweeper, g.server.cfg.PeerTimeout/socket.Ticks, g.sweep)
	}
	return nil
}

// sweep gives back what visitors hold and do not need.
func (g *gateway) sweep() {
	for _, v := range g.visitors {
		for _, visit := range v.visits {
			visit.endIfStill(g.Now)
		}
		v.conn.account.trim()
		g.dropIfVacant(v)
	}
}

func (g *gateway) dropIfVacant(v *visitor) {
	if v.vacant() && g.visitors[v.key] == v {
		v.conn.cleanUp()
		g.departed.add(v.conn.totals)
		delete(g.visitors, v.key)
	}
}

// touch must come before any work on v.
func (g *gateway) touch(v *visitor) {
	v.conn.Now = g.Now
	if !v.touched {
		v.touched = true
		g.touched = append(g.touched, v)
	}
}

// visitOf returns the gateway's side of x, which it makes at x's first message.
func (g *gateway) visitOf(x *Exchange) *visit {
	if x.state.visitor == nil {
		key := visitorKey{x.name, x.peer.Identity, x.peer.Local}
		if g.visitors[key] == nil {
			g.visitors[key] = newVisitor(g, key, x.peer)
		}
		x.state = visit{visitor: g.visitors[key], request: &x.request, unwatched: x.unwatched, room: transport.FirstWindow}
		x.state.visitor.visits[x.request.ID] = &x.state
	}
	g.touch(x.state.visitor)
	return &x.state
}

func (g *gateway) onRefused(from net.Addr, refusal *dispatch.Error) {
	g.departed.refuse(refusal)
	if refusal.Code == dispatch.Unauthenticated {
		g.server.warn(g.C.Scope).Stringer("peer", from).Err(refusal).Msg("refusing a request")
	}
}

// drain begins the server's graceful shutdown.
func (g *gateway) drain() {
	g.draining = true
	for _, v := range g.visitors {
		g.touch(v)
		v.conn.closer.phase = sealed
	}
	g.After(socket.StreamGrace, func() {
		for _, v := range g.visitors {
			v.conn.streams.endAll()
		}
	})
}

func (g *gateway) drained() bool {
	for _, v := range g.visitors {
		if v.conn.requests.inFlight() > 0 {
			return false
		}
	}
	return true
}

func (g *gateway) stats() Stats {
	g.sweep()
	all := Stats{Totals: g.departed}
	for _, v := range g.visitors {
		all.merge(v.conn.stats())
	}
	return all
}

// visitorKey tells callers apart as sockets would.
type visitorKey struct {
	addr, identity string
	local          bool
}

// visitor is one caller that has exchanges in flight, or has just had. The gateway owns it.
type visitor struct {
	gateway *gateway
	key     visitorKey
	conn    *connection
	visits  map[uint64]*visit // by the id of the request
	touched bool
	heldUp  bool // its senders wait for the budget
}

// forVisitor is a service's message to a visitor's connection.
type forVisitor struct {
	visitor *visitor
	message any
}

func newVisitor(g *gateway, key visitorKey, peer dispatch.Peer) *visitor {
	n, client := newConnection(g.server, g.C, nil), g.secret+key.addr
	v := &visitor{gateway: g, key: key, conn: n, visits: make(map[uint64]*visit)}
	n.Handler = visitorTurns{g, v}
	n.socket.Detach(client)
	n.handshake.peer, n.handshake.account = peer, flow.NewAccount(callerOf(peer, client))
	n.account.id = n.handshake.account
	n.link = newLink(n, v)
	n.requests.session = bridge.NewSession(n.link, peer, client)
	n.closer.phase = serving
	if g.draining {
		n.closer.phase = sealed
	}
	return v
}

// visitorTurns makes each timer and task of a visitor's connection a turn of the gateway.
type visitorTurns struct {
	*gateway
	visitor *visitor
}

func (t visitorTurns) Begin(now time.Time) {
	t.gateway.Begin(now)
	t.touch(t.visitor)
}

// settle does for a visitor what Flush does for a connection with a socket.
func (v *visitor) settle() {
	n := v.conn
	n.outboxes.submit(&n.Loop)
	v.passFrames()
	if v.gateway.draining {
		n.streams.endQuiet()
	}
	n.regulate()
	if v.heldUp && len(n.streams.waiting) == 0 {
		v.heldUp = false
		for _, visit := range v.visits {
			visit.answerSender()
		}
	}
}

// passFrames gives each exchange what its service has sent.
func (v *visitor) passFrames() {
	v.conn.socket.Take(func(f *codec.Frame) {
		if to := v.visits[f.ID]; to != nil {
			to.take(f)
		} else {
			v.conn.socket.Wrote(len(f.Body))
		}
	})
}

func (v *visitor) vacant() bool {
	return len(v.visits)+v.conn.requests.inFlight() == 0 && v.conn.outboxes.empty() && !v.touched
}
