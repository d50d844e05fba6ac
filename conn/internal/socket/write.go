package socket

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"time"
)

// A link that moves at all is alive, so a long write must show its progress.
const (
	// writeStep is the most that one write may hold without doing so.
	writeStep = 32 << 10
	// writeSlice is how long a bare socket's write runs before it does so.
	writeSlice = 250 * time.Millisecond
)

// writePieces writes size bytes, and calls progress now and then if that is slow.
// Only a bare socket gets them in one system call: a wrapper that embeds one inherits
// that path too, and its own Write would be bypassed.
func writePieces(ctx context.Context, to net.Conn, pieces net.Buffers, size int, progress func()) error {
	if len(pieces) == 1 && size <= writeStep {
		_, err := to.Write(pieces[0])
		return err
	}
	switch to.(type) {
	case *net.TCPConn, *net.UnixConn:
		return writeInSlices(ctx, to, pieces, progress)
	}
	return writeInSteps(to, pieces, progress)
}

// writeInSlices is for a connection whose writes can go on after a deadline.
func writeInSlices(ctx context.Context, to net.Conn, pieces net.Buffers, progress func()) error {
	for ctx.Err() == nil {
		_ = to.SetWriteDeadline(time.Now().Add(writeSlice)) // if it fails, so will the write
		n, err := pieces.WriteTo(to)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			_ = to.SetWriteDeadline(time.Time{})
			return err
		}
		if n > 0 {
			progress()
		}
	}
	return ctx.Err()
}

func writeInSteps(to net.Conn, pieces net.Buffers, progress func()) error {
	reported := time.Now()
	for _, piece := range pieces {
		for step := range slices.Chunk(piece, writeStep) {
			if _, err := to.Write(step); err != nil {
				return err
			}
			if now := time.Now(); now.Sub(reported) >= writeSlice {
				reported = now
				progress()
			}
		}
	}
	return nil
}
