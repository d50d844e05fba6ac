package conntest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"testing"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/internal/chans"
)

const backlog = 128

var (
	errCut     = errors.New("conntest: the network was cut")
	errRefused = fmt.Errorf("conntest: %w", syscall.ECONNREFUSED)
)

// Network is a loopback network in memory, and is safe for any goroutine. Its
// connections are buffered, have deadlines and CloseWrite, and each takes one
// reader and one writer at a time.
type Network struct {
	t     testing.TB
	owner actor.Ref[func(*switchboard)]
}

// switchboard is the state of a network. Its actor owns it.
type switchboard struct {
	listeners map[string]*listener
	lastPort  uint16
	weather   weather
}

// weather is shared by the connections made since the last Heal.
type weather struct{ cut, silent signal }

// NewNetwork returns a network that lasts until the test ends.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	b := &switchboard{listeners: map[string]*listener{}, weather: weather{newSignal(), newSignal()}}
	owner, err := actor.Spawn(actortest.NewSystem(t), actor.Spec{Name: "network"},
		func(*actor.Context[func(*switchboard)]) (actor.Receive[func(*switchboard)], error) {
			return func(_ context.Context, f func(*switchboard)) error { f(b); return nil }, nil
		})
	if err != nil {
		t.Fatalf("conntest: %v", err)
	}
	return &Network{t: t, owner: owner}
}

// do runs f on the network's actor, and reports false if the test has ended.
func (n *Network) do(f func(*switchboard)) bool {
	ok, _ := actor.Ask(context.Background(), n.owner, func(r actor.Reply[bool]) func(*switchboard) {
		return func(b *switchboard) { f(b); r.Send(true) }
	})
	return ok
}

// Cut breaks every connection, and makes dials fail until Heal.
func (n *Network) Cut() { n.do(func(b *switchboard) { b.weather.cut.raise() }) }

// Silence makes all that is written from now on vanish, closes included, and makes
// dials hang until Heal.
func (n *Network) Silence() { n.do(func(b *switchboard) { b.weather.silent.raise() }) }

// Heal lets new connections work. Those that were cut or silenced stay so.
func (n *Network) Heal() {
	n.do(func(b *switchboard) {
		if b.weather.cut.raised() || b.weather.silent.raised() {
			b.weather = weather{newSignal(), newSignal()}
		}
	})
}

// Listen returns a listener for conn.Serve. Its address is "127.0.0.1:port", where
// port 0 picks a free one. Any other "host:port" is a name that Dial knows it by too.
// The test fails if the address is in use.
func (n *Network) Listen(address string) net.Listener {
	n.t.Helper()
	l := &listener{pending: make(chan *socket, backlog), closed: newSignal()}
	err := net.ErrClosed
	n.do(func(b *switchboard) { err = b.bind(l, address) })
	if err != nil {
		n.t.Fatalf("conntest: listen on %s: %v", address, err)
	}
	return l
}

func (b *switchboard) bind(l *listener, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	if b.find(address) != nil {
		return errors.New("the address is in use")
	}
	if exact, err := netip.ParseAddrPort(address); err == nil && exact.Addr().IsLoopback() && port != "0" {
		l.addr = net.TCPAddrFromAddrPort(exact)
	} else {
		l.addr = b.freeAddr()
	}
	b.listeners[l.addr.String()] = l
	if port != "0" {
		b.listeners[address] = l
	}
	return nil
}

func (b *switchboard) find(address string) *listener {
	if l := b.listeners[address]; l != nil && !l.closed.raised() {
		return l
	}
	return nil
}

func (b *switchboard) freeAddr() net.Addr {
	for {
		b.lastPort = max(b.lastPort+1, 32768)
		if addr := (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(b.lastPort)}); b.find(addr.String()) == nil {
			return addr
		}
	}
}

// Dial is a conn.ClientConfig.Dialer.
func (n *Network) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	var near *socket
	err := errRefused
	n.do(func(b *switchboard) { near, err = b.connect(address) })
	if near != nil {
		return near, nil
	}
	if err == nil { // silence
		<-ctx.Done()
		err = ctx.Err()
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: fmt.Errorf("%s: %w", address, err)}
}

func (b *switchboard) connect(address string) (*socket, error) {
	l := b.find(address)
	switch {
	case b.weather.cut.raised():
		return nil, errCut
	case b.weather.silent.raised():
		return nil, nil
	case l == nil || len(l.pending) == backlog:
		return nil, errRefused
	}
	near, far := newPair(b.weather, b.freeAddr(), l.addr)
	l.pending <- far
	if l.closed.raised() {
		l.Close() // it may have missed this one
	}
	return near, nil
}

type listener struct {
	addr    net.Addr
	pending chan *socket
	closed  signal
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case s := <-l.pending:
		return s, nil
	case <-l.closed.done:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closed.raise()
	for s, ok := chans.Poll(l.pending); ok; s, ok = chans.Poll(l.pending) {
		s.Close()
	}
	return nil
}
