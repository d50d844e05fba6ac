package zookeeper

import (
	"encoding/binary"
	"net"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// The operations that a socket tells apart.
const (
	opClose      = -11
	opAuth       = 100
	opSetWatches = 101
)

// socket makes up for three lacks of package zk:
//
//   - It reads along in the server's greeting, for the time-out that it grants.
//   - zk restores watches as of its latest reply, which may be after changes that
//     they missed. So a socket has them all fire. It also lets no request go before
//     them, since zk's reading of that reply would race with the restoring.
//   - It leaves a failed write for Read to report. zk would fail that request twice,
//     and could wait for ever to deliver the second error.
type socket struct {
	net.Conn
	dialer  *dialer
	greeted func()
	forget  func() bool

	greeting []byte // only Read touches this

	// Only Write touches these.
	spoken    bool // the client's greeting is out
	restoring bool
	held      []byte
}

// Write takes one whole request.
func (s *socket) Write(p []byte) (int, error) {
	out := p
	switch op := int32(binary.BigEndian.Uint32(p[8:])); { // after the length and the id
	case !s.spoken, op == opAuth, op == opClose:
	case op == opSetWatches:
		out, s.held, s.restoring = slices.Concat(p, s.held), nil, false
		clear(out[12:20]) // the transaction as of which they stand
	case s.restoring:
		s.held = append(s.held, p...)
		return len(p), nil
	}
	s.spoken = true
	if _, err := s.Conn.Write(out); err != nil {
		s.Close()
	}
	return len(p), nil
}

func (s *socket) Read(p []byte) (int, error) {
	const size = 12 // the length, the protocol's version and the time-out
	n, err := s.Conn.Read(p)
	if missing := size - len(s.greeting); missing > 0 {
		if s.greeting = append(s.greeting, p[:min(n, missing)]...); len(s.greeting) == size {
			s.greeted()
			chans.Offer(s.dialer.granted, time.Duration(binary.BigEndian.Uint32(s.greeting[8:]))*time.Millisecond)
		}
	}
	return n, err
}

func (s *socket) Close() error {
	s.greeted()
	s.forget()
	return s.Conn.Close()
}
