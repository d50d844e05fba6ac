package faultrun

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// network gives each server an address that outlives its listener, and puts a
// cable that can fail into each connection. Only those listeners are ever dialled.
type network struct {
	dice   *dice
	listen func() net.Listener
	dial   func(ctx context.Context, network, address string) (net.Conn, error)

	mu     sync.Mutex
	actual map[string]string
	cables []*cable
}

func (n *network) open(address string) net.Listener {
	l := n.listen()
	n.point(address, l.Addr().String())
	return l
}

func (n *network) point(address, actual string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.actual[address] = actual
}

func (n *network) dialer(noisy bool) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		n.mu.Lock()
		actual := n.actual[address]
		n.mu.Unlock()
		if actual == "" {
			return nil, errors.New("nothing listens there")
		}
		raw, err := n.dial(ctx, "tcp", actual)
		if err != nil {
			return nil, err
		}
		c := &cable{Conn: raw, dice: n.dice, noisy: noisy}
		c.life, c.end = context.WithCancel(context.Background())
		n.mu.Lock()
		defer n.mu.Unlock()
		n.cables = append(n.cables, c)
		return c, nil
	}
}

// strike applies a fault to one of the open cables.
func (n *network) strike(fault func(*cable)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var open []*cable
	for _, c := range n.cables {
		if c.life.Err() == nil {
			open = append(open, c)
		}
	}
	if len(open) > 0 {
		fault(pick(n.dice, open...))
	}
}

func (n *network) cutFrom(client net.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.cables {
		if c.LocalAddr().String() == client.String() {
			c.cut()
		}
	}
}

// release closes the sockets whose own close was swallowed, and returns how many
// others their clients have left open.
func (n *network) release() (left int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.cables {
		if c.cut(); c.life.Err() == nil {
			left++
		}
	}
	return left
}

// cable is a client's end of a connection.
type cable struct {
	net.Conn
	dice  *dice
	noisy bool // it corrupts bytes, both ways
	life  context.Context
	end   func()

	halfOpen      atomic.Bool  // nothing passes any more, not even a close
	fuse          atomic.Int64 // if positive, the bytes to write before a cut
	deafTo, mumTo atomic.Int64 // the ends of stalls, in Unix nanoseconds
}

func (c *cable) cut() { c.Conn.Close() }

func (c *cable) stall(until *atomic.Int64) {
	nap(c.life, time.Until(time.Unix(0, until.Load())))
}

func (c *cable) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.stall(&c.deafTo); c.halfOpen.Load() {
		<-c.life.Done()
		return 0, net.ErrClosed
	}
	c.garble(p[:n])
	return n, err
}

func (c *cable) Write(p []byte) (int, error) {
	if c.stall(&c.mumTo); c.halfOpen.Load() {
		return len(p), nil
	}
	if left := c.fuse.Load(); left > 0 && c.fuse.Add(-int64(len(p))) <= 0 {
		n, _ := c.Conn.Write(p[:min(int(left), len(p))])
		c.cut()
		return n, net.ErrClosed
	}
	if c.noisy {
		p = bytes.Clone(p)
		c.garble(p)
	}
	return c.Conn.Write(p)
}

// garble favours the first bytes, where the headers are.
func (c *cable) garble(p []byte) {
	if c.noisy && len(p) > 0 && c.dice.oneIn(6) {
		p[c.dice.below(min(len(p), pick(c.dice, 8, 48, len(p))))] ^= byte(1 + c.dice.below(255))
	}
}

func (c *cable) Close() error {
	if c.end(); c.halfOpen.Load() {
		return c.SetDeadline(time.Now())
	}
	return c.Conn.Close()
}

// nap sleeps for d, or until ctx ends.
func nap(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}
