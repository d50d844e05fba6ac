package faultrun

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"time"
)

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
