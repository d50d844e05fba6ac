package dispatch

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// Sender is the writing side of a stream, for one goroutine at a time.
type Sender[T any] struct {
	out     transport.Outbound
	outlet  transport.Outlet // nil in process
	maxItem int
	body    codec.Body[T]
	weigh   func(T) int     // in process, unless Body.Size tells the size
	over    <-chan struct{} // closed when no further item can arrive
	close   func(error)
	closed  bool
	block   []byte // room for small items, side by side
	size    int    // of the last item
}

func newSender[T any](end *transport.StreamEnd, body codec.Body[T], over <-chan struct{}, close func(error)) *Sender[T] {
	s := &Sender[T]{out: transport.NewOutbound(end), body: body, over: over, close: close}
	s.outlet, s.maxItem = end.Outlet(), math.MaxInt
	if s.outlet != nil {
		s.maxItem = s.outlet.MaxBody()
	} else if body.Name() != "raw" {
		s.weigh = weigher[T]()
	}
	return s
}

// Send queues an item, and waits while the receiver is behind. It fails once the
// stream has ended. On the caller's side that error is the stream's final one, which
// is io.EOF for a clean end.
func (s *Sender[T]) Send(ctx context.Context, v T) error {
	size := s.sizeOf(v)
	for {
		ready, err := s.ready(size)
		switch {
		case err != nil:
			return err
		case ready:
			var sent bool
			sent, size, err = s.putWithinBudget(ctx, v, size)
			if sent || err != nil {
				return err
			}
		default:
			if live := s.out.Wait(ctx, s.over); !live {
				return contextError(ctx, NotRun)
			}
		}
	}
}

// TrySend is Send, but returns actor.ErrFull in place of waiting.
func (s *Sender[T]) TrySend(v T) error {
	size := s.sizeOf(v)
	sent, err := s.ready(size)
	if sent {
		sent, _, err = s.put(v, size, math.MaxInt)
	}
	if !sent && err == nil {
		return actor.ErrFull
	}
	return err
}

// sizeOf returns what an item counts for, or 0 if only its encoding can tell.
func (s *Sender[T]) sizeOf(v T) int {
	if s.weigh != nil {
		return s.weigh(v)
	}
	return s.body.Size(v)
}

// ready reports whether there is room for an item of size bytes, or why there never will be.
func (s *Sender[T]) ready(size int) (bool, error) {
	switch {
	case s.closed:
		return false, Errorf(Invalid, NotRun, "the stream's sender is closed")
	case chans.IsClosed(s.over):
		return false, s.whyOver()
	case size > s.maxItem:
		return false, itemTooLarge(size, s.maxItem)
	}
	return s.out.Ready() && s.out.Fits(size), nil
}

func itemTooLarge(size, limit int) error {
	return Errorf(TooLarge, NotRun, "an item of %d bytes is over the receiver's limit of %d; split it, or raise MaxFrame", size, limit)
}

// putWithinBudget is put, once a server has memory for an item that is expected to be large.
func (s *Sender[T]) putWithinBudget(ctx context.Context, v T, size int) (sent bool, _ int, err error) {
	budget, expected := s.out.End.Budget(), cmp.Or(size, s.size)
	switch {
	case budget == nil:
		return s.put(v, size, math.MaxInt)
	case expected <= largeItem:
		return s.put(v, size, largeItem)
	}
	release, err := budget.ReserveEncoded(ctx, expected)
	if err != nil {
		return false, size, reservationError(ctx, s.out.End, NotRun)
	}
	defer release()
	return s.put(v, size, 2*expected)
}

// put sends an item for which ready has found room, and returns its real size. If that
// is beyond the room, or over most, it drops the encoding: a sender that waits holds none.
func (s *Sender[T]) put(v T, size, most int) (sent bool, _ int, err error) {
	if s.outlet == nil {
		err = s.putLocal(v, size)
		return err == nil, size, err
	}
	body, err := s.encode(v, size)
	switch {
	case err != nil:
		return false, size, Errorf(Invalid, NotRun, "a stream's item: %w", err)
	case len(body) > s.maxItem:
		return false, size, itemTooLarge(len(body), s.maxItem)
	case len(body) > most, len(body) > size && !s.out.Fits(len(body)):
		return false, len(body), nil
	}
	s.out.Send(transport.Item{Body: body, Size: len(body)})
	return true, len(body), nil
}

// reservationError says why a wait for a server's budget has ended without memory.
func reservationError(ctx context.Context, end *transport.StreamEnd, outcome Outcome) error {
	switch {
	case ctx.Err() != nil:
		return contextError(ctx, outcome)
	case end.Context().Err() != nil:
		return contextError(end.Context(), outcome)
	}
	return Errorf(Unavailable, outcome, "the stream's server has stopped")
}

// putLocal encodes an item that waits at a gate, since the state that it may refer to goes on changing.
func (s *Sender[T]) putLocal(v T, size int) error {
	if s.out.End.Hold == nil {
		s.out.Send(transport.Item{Value: v, Size: size})
		return nil
	}
	body, err := s.body.Append([]byte{}, v)
	if err != nil {
		return Errorf(Invalid, NotRun, "a stream's item: %w", err)
	}
	s.out.Send(transport.Item{Body: body, Size: size})
	return nil
}

func (s *Sender[T]) whyOver() error {
	end := s.out.End
	if ended, _ := end.Result(); ended && s.over == end.Done() {
		return finalError(end)
	}
	return contextError(end.Context(), NotRun)
}

// encode cuts small items from a block, which is far cheaper than a free list that
// another processor is filling.
func (s *Sender[T]) encode(v T, size int) ([]byte, error) {
	const small, block = 256, 2 << 10
	buf, size := s.block, cmp.Or(size, s.size)
	switch {
	case size > small:
		buf = s.outlet.Buffer(size)
	case size > cap(buf):
		s.block = make([]byte, 0, block)
		buf = s.block
	}
	body, err := s.body.Append(buf, v)
	s.size = len(body)
	if size <= small && s.size <= cap(buf) {
		s.block, body = body[s.size:], slices.Clip(body)
	}
	return body, err
}

// Close follows the last item. At the service it ends the stream, with err as its
// final error. At the caller, nil ends the sending half and an error cancels the
// stream. Only the first Close counts.
func (s *Sender[T]) Close(err error) {
	if !s.closed {
		s.closed = true
		s.close(err)
	}
}
