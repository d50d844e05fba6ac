package zookeeper

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/registry/internal/wait"
)

// The operations that a socket tells apart.
const (
	opClose      = -11
	opAuth       = 100
	opSetWatches = 101
)

// socket makes up for two lacks of package zk. It reads along in the server's
// greeting, for the time-out that it grants. And after a reconnect it lets no request
// go before the watches: zk would restore them as of that request's reply, and so
// miss the changes made in between.
type socket struct {
	net.Conn
	dialer  *dialer
	greeted func()
	forget  func() bool

	greeting []byte // only Read touches this

	// Only Write touches these.
	spoken    bool // the client's greeting is out
	restoring bool
	held      net.Buffers
}

// Write takes one whole request.
func (s *socket) Write(p []byte) (int, error) {
	if !s.restoring || !s.spoken {
		s.spoken = true
		return s.Conn.Write(p)
	}
	switch int32(binary.BigEndian.Uint32(p[8:])) { // after the length and the id
	case opAuth, opClose:
		return s.Conn.Write(p)
	case opSetWatches:
		s.restoring, s.held = false, slices.Insert(s.held, 0, p)
		_, err := s.held.WriteTo(s.Conn)
		return len(p), err
	}
	s.held = append(s.held, bytes.Clone(p))
	return len(p), nil
}

func (s *socket) Read(p []byte) (int, error) {
	const size = 12 // the length, the protocol's version and the time-out
	n, err := s.Conn.Read(p)
	if missing := size - len(s.greeting); missing > 0 {
		if s.greeting = append(s.greeting, p[:min(n, missing)]...); len(s.greeting) == size {
			s.greeted()
			wait.Offer(s.dialer.granted, time.Duration(binary.BigEndian.Uint32(s.greeting[8:]))*time.Millisecond)
		}
	}
	return n, err
}

func (s *socket) Close() error {
	s.greeted()
	s.forget()
	return s.Conn.Close()
}
