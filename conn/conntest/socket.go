package conntest

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// Each direction of a connection buffers 256 writes or 1 MiB, whichever is less.
const (
	segments    = 256
	segmentSize = 4 << 10
)

// signal is raised once, by anyone.
type signal struct {
	done  <-chan struct{}
	raise func()
}

func newSignal() signal {
	ctx, cancel := context.WithCancel(context.Background())
	return signal{ctx.Done(), cancel}
}

func (s signal) raised() bool { return chans.IsClosed(s.done) }

// flow is one direction of a connection.
type flow struct {
	data      chan []byte
	ended     signal // the writer has finished
	abandoned signal // the reader has closed
}

// socket is one end of a connection.
type socket struct {
	weather
	local, remote   net.Addr
	in, out         flow
	closed          signal
	readBy, writeBy deadline
	unread          []byte // the reader's
}

func newPair(w weather, from, to net.Addr) (near, far *socket) {
	newFlow := func() flow { return flow{make(chan []byte, segments), newSignal(), newSignal()} }
	end := func(local, remote net.Addr, in, out flow) *socket {
		return &socket{weather: w, local: local, remote: remote, in: in, out: out, closed: newSignal(), readBy: newDeadline(), writeBy: newDeadline()}
	}
	up, down := newFlow(), newFlow()
	return end(from, to, down, up), end(to, from, up, down)
}

func (s *socket) fault(d *deadline) error {
	switch {
	case s.closed.raised():
		return net.ErrClosed
	case s.cut.raised():
		return errCut
	case d.passed():
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (s *socket) Read(p []byte) (n int, err error) {
	for {
		if err := s.fault(&s.readBy); err != nil {
			return 0, err
		}
		ended := s.in.ended.raised()
		for n < len(p) && len(s.unread)+len(s.in.data) > 0 {
			if len(s.unread) == 0 {
				s.unread = <-s.in.data
			}
			copied := copy(p[n:], s.unread)
			n, s.unread = n+copied, s.unread[copied:]
		}
		if n > 0 || len(p) == 0 {
			return n, nil
		}
		if ended {
			return 0, io.EOF
		}
		select {
		case s.unread = <-s.in.data:
		case s.readBy.at = <-s.readBy.next:
		case <-s.readBy.alarm():
		case <-s.in.ended.done:
		case <-s.closed.done:
		case <-s.cut.done:
		}
	}
}

func (s *socket) Write(p []byte) (n int, err error) {
	for n < len(p) {
		switch err := s.fault(&s.writeBy); {
		case err != nil:
			return n, err
		case s.silent.raised():
			return len(p), nil
		case s.out.ended.raised() || s.out.abandoned.raised():
			return n, syscall.EPIPE
		}
		segment := bytes.Clone(p[n:min(n+segmentSize, len(p))])
		select {
		case s.out.data <- segment:
			n += len(segment)
		case s.writeBy.at = <-s.writeBy.next:
		case <-s.writeBy.alarm():
		case <-s.out.abandoned.done:
		case <-s.closed.done:
		case <-s.cut.done:
		}
	}
	return n, nil
}

func (s *socket) CloseWrite() error {
	if !s.silent.raised() {
		s.out.ended.raise()
	}
	return nil
}

func (s *socket) Close() error {
	s.closed.raise()
	if !s.silent.raised() {
		s.in.abandoned.raise()
	}
	return s.CloseWrite()
}

func (s *socket) LocalAddr() net.Addr  { return s.local }
func (s *socket) RemoteAddr() net.Addr { return s.remote }

func (s *socket) SetReadDeadline(t time.Time) error  { s.readBy.set(t); return nil }
func (s *socket) SetWriteDeadline(t time.Time) error { s.writeBy.set(t); return nil }
func (s *socket) SetDeadline(t time.Time) error      { s.readBy.set(t); s.writeBy.set(t); return nil }

// deadline belongs to the one who reads, or writes. Anyone may send it a new time.
type deadline struct {
	at   time.Time
	next chan time.Time // the latest that the owner has not seen
}

func newDeadline() deadline { return deadline{next: make(chan time.Time, 1)} }

func (d *deadline) set(t time.Time) {
	for {
		select {
		case d.next <- t:
			return
		case <-d.next:
		}
	}
}

func (d *deadline) passed() bool {
	if at, ok := chans.Poll(d.next); ok {
		d.at = at
	}
	return !d.at.IsZero() && !time.Now().Before(d.at)
}

func (d *deadline) alarm() <-chan time.Time {
	if d.at.IsZero() {
		return nil
	}
	return time.After(time.Until(d.at))
}
