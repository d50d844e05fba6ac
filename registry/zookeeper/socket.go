package zookeeper

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

const (
	// maxReply bounds a server's reply, such as the list of a name's providers.
	maxReply = 16 << 20
	// A server's handshake has its version, the time-out, the session's id and its password.
	minHandshake, maxHandshake = 20, 256
	// A reply starts with the request's id, the latest transaction and an error code.
	replyHeader = 16
)

// socket reads along in what a server sends, to make up for what package zk lacks:
//
//   - zk allocates whatever length a handshake claims, and hides the time-out that it grants.
//   - zk drops the connection over a reply that is too large, without a word to the
//     request. A socket turns that reply into an error.
//   - zk restores watches as of the latest transaction that it has seen, which may be
//     after changes that they missed, and it reads that number without a lock. So a socket
//     hides transactions from zk, which makes every restored watch fire, and itself
//     names the latest in the next handshake.
//   - zk fails a request twice if its write fails, and can wait for ever to deliver the
//     second error. So a socket leaves a failed write for Read to report.
type socket struct {
	net.Conn
	dialer   *dialer
	endTimer func() // lifts the handshake's time limit
	forget   func() bool

	sentHandshake bool // only Write touches this

	// Only Read touches these.
	gotHandshake bool
	head         []byte // of the current frame: read, and not yet passed on
	body         int    // how much of it is still in the connection
}

// Write takes one whole request.
func (s *socket) Write(p []byte) (int, error) {
	if !s.sentHandshake {
		s.sentHandshake = true
		p = slices.Clone(p)
		binary.BigEndian.PutUint64(p[8:], uint64(s.dialer.transaction)) // a server that is behind it refuses
	}
	if _, err := s.Conn.Write(p); err != nil {
		s.Close()
	}
	return len(p), nil
}

func (s *socket) Read(p []byte) (int, error) {
	if len(s.head)+s.body == 0 {
		if err := s.nextFrame(); err != nil {
			return 0, err
		}
	}
	if len(s.head) > 0 {
		n := copy(p, s.head)
		s.head = s.head[n:]
		return n, nil
	}
	n, err := s.Conn.Read(p[:min(len(p), s.body)])
	s.body -= n
	return n, err
}

func (s *socket) nextFrame() error {
	if s.gotHandshake {
		return s.readReplyHeader()
	}
	s.gotHandshake = true
	err := s.readHandshake()
	s.endTimer()
	if errors.Is(err, io.EOF) {
		err = errors.New("it closed the connection in the handshake; it may be starting, lack a quorum, have too many clients or need TLS")
	}
	s.dialer.noteFailure(err)
	return err
}

func (s *socket) readHandshake() error {
	frame := make([]byte, 4+maxHandshake)
	if _, err := io.ReadFull(s.Conn, frame[:4]); err != nil {
		return err
	}
	foreign := fmt.Errorf("its answer, which starts %q, is not ZooKeeper's; check the port, and whether it needs TLS", frame[:4])
	size := binary.BigEndian.Uint32(frame)
	if size < minHandshake || size > maxHandshake {
		return foreign
	}
	if _, err := io.ReadFull(s.Conn, frame[4:4+size]); err != nil {
		return err
	}
	granted := time.Duration(int32(binary.BigEndian.Uint32(frame[8:]))) * time.Millisecond
	if expired := binary.BigEndian.Uint64(frame[12:]) == 0; granted <= 0 && !expired {
		return foreign
	}
	chans.Offer(s.dialer.granted, granted)
	s.head = frame[:4+size]
	return nil
}

func (s *socket) readReplyHeader() error {
	head := make([]byte, 4+replyHeader)
	if _, err := io.ReadFull(s.Conn, head); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(head)
	if size < replyHeader {
		return io.ErrUnexpectedEOF
	}
	if id := int32(binary.BigEndian.Uint32(head[4:])); id >= 0 { // else it is an event or a ping
		s.dialer.transaction = max(s.dialer.transaction, int64(binary.BigEndian.Uint64(head[8:])))
		clear(head[8:16])
	}
	if size > maxReply {
		if _, err := io.CopyN(io.Discard, s.Conn, int64(size-replyHeader)); err != nil {
			return err
		}
		size = replyHeader
		binary.BigEndian.PutUint32(head, size)
		binary.BigEndian.PutUint32(head[16:], codeReplyTooLarge)
	}
	s.head, s.body = head, int(size-replyHeader)
	return nil
}

func (s *socket) Close() error {
	s.endTimer()
	s.forget()
	return s.Conn.Close()
}
