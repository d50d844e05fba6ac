package socket

import "github.com/stagecoach/stagecoach/codec"

// This file is a socket without a connection, a reader or a responder. Its owner
// takes the frames and has them written some other way.

// Detach opens a new socket in place of Establish.
func (s *Socket) Detach(client string) {
	s.Theirs, s.state = codec.Hello{Client: client, MaxBody: max(DefaultMaxBody, s.maxBody)}, open
}

// Take yields the queued frames in place of Flush. Their bodies count as unwritten
// until Wrote says otherwise.
func (s *Socket) Take(yield func(*codec.Frame)) {
	for i := 0; i < len(s.out); i++ { // yield may queue more
		f := s.out[i]
		s.unwritten.all -= frameWeight
		yield(&f)
	}
	clear(s.out)
	s.out = s.out[:0]
}

// Wrote takes the size of bodies that have been written or dropped.
func (s *Socket) Wrote(bytes int) { s.unwritten.all -= bytes }
