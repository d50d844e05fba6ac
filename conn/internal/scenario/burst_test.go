package scenario

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
)

// heldSocket lets a test choose which events a server's connection takes in one burst.
type heldSocket struct {
	net.Conn
	holding   atomic.Bool
	released  chan struct{}
	timingOut func() // runs in the reader, when its read has been interrupted
}

func (s *heldSocket) RemoteAddr() net.Addr {
	if s.holding.Load() {
		<-s.released
	}
	return s.Conn.RemoteAddr()
}

func (s *heldSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.timingOut()
	}
	return n, err
}

func (k *kit) serveHeld(accepted func(*heldSocket) net.Conn) (*conn.Server, *heldSocket) {
	l, s := k.network.Listen(kitAddress), &heldSocket{released: make(chan struct{})}
	return k.serveOn(kitAccepts{l, func() (net.Conn, error) {
		c, err := l.Accept()
		if err != nil {
			return nil, err
		}
		s.Conn = c
		return accepted(s), nil
	}}, conn.ServerConfig{}), s
}

// hold queues an inspection, inside which the connection waits for release.
func (s *heldSocket) hold(server *conn.Server) {
	s.holding.Store(true)
	go func() { _, _ = server.Stats(context.Background()) }()
	synctest.Wait()
}

func (s *heldSocket) release() {
	s.released <- struct{}{}
	synctest.Wait()
}

// lateDeadline runs before just ahead of the first interruption.
type lateDeadline struct {
	net.Conn
	before func()
}

func (c *lateDeadline) SetReadDeadline(t time.Time) error {
	if before := c.before; before != nil {
		c.before = nil
		before()
	}
	return c.Conn.SetReadDeadline(t)
}

func kitSend(id uint64) codec.Frame {
	return codec.Frame{Kind: codec.Send, ID: id, Route: kitRoute(kitLog), Body: kitEntry(int(id-1), 0)}
}

func TestSendThatEndsAsItsConnectionGoesIdleIsCredited(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.logPause.Store(int64(100 * time.Millisecond))
		server, socket := k.serveHeld(func(s *heldSocket) net.Conn {
			s.timingOut = func() { time.Sleep(200 * time.Millisecond) }
			return &lateDeadline{s, func() { time.Sleep(20 * time.Millisecond) }}
		})
		p := k.connect().greet(codec.Hello{})
		time.Sleep(5010 * time.Millisecond) // the connection has just decided to release its reader
		p.send(kitSend(1))
		time.Sleep(20 * time.Millisecond)
		socket.hold(server)
		time.Sleep(300 * time.Millisecond) // the send ends, and then the reader reports
		socket.holding.Store(false)
		socket.release()

		k.inOrder(1)
		require.Equal(k, codec.Credit, p.next().Kind)
		p.Close()
	})
}

func TestSendAdmittedAsItsServerStopsIsNotLostInSilence(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, socket := k.serveHeld(func(s *heldSocket) net.Conn { return s })
		p := k.connect().greet(codec.Hello{})
		synctest.Wait()
		socket.hold(server)
		p.send(kitSend(1))
		synctest.Wait()
		socket.hold(server)
		socket.release() // it admits the send, and is held again before it passes that on

		require.NoError(k, k.services[1].Stop(k.Context()))
		go func() { assert.NoError(k, server.Stop(k.Context())) }()
		synctest.Wait()
		socket.holding.Store(false)
		socket.release()
		<-server.Done()
		k.locked(func() { require.Equal(k, 1, k.letters) })
	})
}
