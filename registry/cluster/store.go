package cluster

import (
	"context"
	"errors"
)

// Store is an ordered table that all the nodes of a cluster share. Each operation
// is atomic and linearizable: it sees every commit that returned before it began.
// Keys are any bytes, up to 2,048 of them, and values are never empty.
//
// A Store is safe for any goroutine. It changes no slice that it is given, and
// keeps none that it returns. Package storetest checks an implementation.
type Store interface {
	// Get returns the value of each key, or nil where there is none.
	Get(ctx context.Context, keys []string) ([][]byte, error)
	// Scan returns the first limit rows with from <= key < to, in byte order.
	Scan(ctx context.Context, from, to string, limit int) ([]Row, error)
	// Commit makes all the writes durable, or none. Their keys differ. It returns
	// ErrConflict if, and only if, a condition does not hold. After any other error
	// the writes may have been made, or may still be. If they can be read, the next
	// commit that succeeds makes them durable too.
	Commit(ctx context.Context, writes []Write) error
}

// Row is a key and its value.
type Row struct {
	Key   string
	Value []byte
}

// Write is one part of a commit.
type Write struct {
	Key string
	// Value is the new value. Nil deletes the row.
	Value []byte
	// Conditional makes the whole commit depend on the row's having the value Old.
	// If Old is nil the row must not exist, and Value is not nil.
	Conditional bool
	Old         []byte
}

// ErrConflict means that a commit changed nothing, since a condition did not hold.
var ErrConflict = errors.New("cluster: a condition of the commit does not hold")
