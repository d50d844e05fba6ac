// Package receipt lets a client learn the fate of each request that it sent, even
// after the connection has broken. It is pure: no goroutine, no clock, no socket.
//
// Both sides keep their unhandled sends in a [Ledger]. A server keeps a [History]
// of each connection, from which it answers the inquiries of a client that returns.
package receipt

import (
	"encoding/binary"
	"iter"
)

// Fate is what became of a request.
type Fate uint8

const (
	Handled   Fate = iota // a send has been handled or reported; a call was admitted
	Running               // a send is admitted, as are all earlier ones that were not refused
	Missing               // it has not run, and no longer can
	Refused               // a send arrived, and was refused
	Forgotten             // the server cannot tell
)

// Subject is the kind of request that an inquiry asks about.
type Subject uint8

const (
	Send Subject = iota
	Call
)

// MaxEntries is the most entries in the body of one frame.
const MaxEntries = 2048

// Append adds an entry to the body of an Inquiry or a Receipt.
func Append[T Fate | Subject](body []byte, id uint64, what T) []byte {
	return append(binary.AppendUvarint(body, id), byte(what))
}

// Entries yields the entries of a body, up to the first that is malformed.
func Entries[T Fate | Subject](body []byte) iter.Seq2[uint64, T] {
	return func(yield func(uint64, T) bool) {
		for {
			id, size := binary.Uvarint(body)
			if size <= 0 || size == len(body) || !yield(id, T(body[size])) {
				return
			}
			body = body[size+1:]
		}
	}
}
