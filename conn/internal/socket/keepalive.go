package socket

import (
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
)

const (
	// Ticks is how many times in a PeerTimeout a busy socket is looked at.
	Ticks = 5
	// Linger is how long a closing socket waits for the peer's end of the stream.
	Linger = time.Second
)

var (
	errSilent     = errors.New("the peer has gone silent")
	errUnfinished = errors.New("the peer does not finish its frame")
)

// keepalive tells a slow peer from a dead one. It counts ticks and reads no clock, so
// a pause of this process does not make the peer look dead.
type keepalive struct {
	heard, spoke, wrote bool // since the last tick

	// Ticks in a row with no byte read, no byte written, and no growth of a partial frame.
	silentTicks, stalledTicks, partialFrameTicks int
}

// expectations is what a socket should be making progress with.
type expectations struct{ bytesIn, bytesOut, restOfFrame bool }

func (k *keepalive) onRead(frameProgressed bool) {
	k.heard = true
	if frameProgressed {
		k.partialFrameTicks = 0
	}
}

// tick returns whether to send a ping, or why to give up on the peer.
func (k *keepalive) tick(expect expectations) (ping bool, err error) {
	k.silentTicks = count(k.silentTicks, expect.bytesIn && !k.heard)
	k.stalledTicks = count(k.stalledTicks, expect.bytesOut && !k.wrote)
	k.partialFrameTicks = count(k.partialFrameTicks, expect.restOfFrame)
	ping = (!k.heard || !k.spoke) && k.stalledTicks == 0 // a format may have pings that get no answer
	switch {
	case k.silentTicks >= Ticks-1:
		return false, errSilent
	case k.partialFrameTicks > 2*Ticks: // pings must not hold a frame's memory for ever
		return false, errUnfinished
	}
	return ping, nil
}

// count lengthens a run of ticks, or ends it.
func count(run int, goesOn bool) int {
	if goesOn {
		return run + 1
	}
	return 0
}

// Tick looks after a socket that has work in flight, and returns why to close it.
// paused says that the owner itself keeps the reader waiting.
func (s *Socket) Tick(paused bool) error {
	k := &s.keepalive
	reading := !paused && !s.reading.waiting
	ping, err := k.tick(expectations{
		bytesIn:     reading && (s.Has(wire.Pings) || s.reading.partial),
		bytesOut:    s.awaiting,
		restOfFrame: reading && s.reading.partial,
	})
	if ping {
		s.Send(&codec.Frame{Kind: codec.Ping})
		s.Flush()
	}
	k.heard, k.spoke, k.wrote = false, false, false
	s.AskProgress()
	return err
}

// TickIdle takes the place of Tick while there is no work in flight.
func (s *Socket) TickIdle() { s.keepalive.silentTicks = 0 }

// Hibernate has the responder give up its goroutine and its buffers until the next write.
func (s *Socket) Hibernate() {
	if s.state == open && !s.awaiting && len(s.out) == 0 {
		s.post(writeBatch{hibernate: true})
		s.out, s.free = nil, nil
	}
}

// Stalled reports that the peer has read nothing for two PeerTimeouts.
func (s *Socket) Stalled() bool { return s.keepalive.stalledTicks >= 2*Ticks }

// Pong answers a ping, unless so much is queued that those bytes will show a sign of life.
func (s *Socket) Pong(ping *codec.Frame) {
	if s.unwritten.all-s.unwritten.chunked <= writeBacklog {
		s.Send(&codec.Frame{Kind: codec.Pong, ID: ping.ID})
	}
}
