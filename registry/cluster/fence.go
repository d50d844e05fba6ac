package cluster

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// storeTimeout bounds one try of an operation of the store.
const storeTimeout = 5 * time.Second

var (
	errEvicted     = errors.New("cluster: the node was evicted")
	errUnconfirmed = errors.New("it shows a commit that it has not confirmed; check its disk and its synchronous standbys")
)

// fence is a node's way to the store. Each commit and each read proves that the node's
// row was still there, and so that no other node had taken its shards. Operations are
// repeated until their result is known, or until their context ends.
type fence struct {
	store Store
	key   string // of the node's row
	own   stored[nodeRow]
	// trouble is told of each failure of the store, and given nil when it works again.
	trouble func(error)

	commits, failedCommits uint64
	commitTime             time.Duration
}

// persist repeats op until it succeeds or finds a conflict.
func (f *fence) persist(ctx context.Context, op func(context.Context) error) error {
	for failures := 0; ; failures++ {
		try, cancel := context.WithTimeout(ctx, storeTimeout)
		err := op(try)
		cancel()
		if err == nil || errors.Is(err, ErrConflict) {
			if failures > 0 && err == nil { // a conflict may be with a try that failed
				f.trouble(nil)
			}
			return err
		}
		if ctx.Err() == nil {
			f.trouble(err)
		}
		if !chans.Sleep(ctx, retry.Backoff(min(failures, 4))) {
			return context.Cause(ctx)
		}
	}
}

// commit makes the writes durable and raises the counter. It returns ErrConflict if
// another condition fails.
//
// A store may show a commit that is not durable: bbolt after a failed sync, and PostgreSQL
// after a cancelled wait for its standby. So one that landed with an error is followed by
// empty ones, until the store confirms one.
func (f *fence) commit(ctx context.Context, writes []Write) error {
	err := f.advance(ctx, writes)
	for errors.Is(err, errUnconfirmed) {
		f.trouble(err)
		err = f.advance(ctx, nil)
		if err == nil {
			f.trouble(nil)
		}
	}
	return err
}

// advance makes one commit. It returns errUnconfirmed if that landed in a try that failed.
func (f *fence) advance(ctx context.Context, writes []Write) error {
	next := f.own.row
	next.Counter++
	raw := nodeRows.encode(next)
	writes = append(writes, Write{Key: f.key, Value: raw, Conditional: true, Old: f.own.raw})

	began := time.Now()
	err := f.persist(ctx, func(ctx context.Context) error {
		err := f.store.Commit(ctx, writes)
		if err != nil && !errors.Is(err, ErrConflict) {
			f.failedCommits++
		}
		return err
	})
	if errors.Is(err, ErrConflict) {
		err = f.explainConflict(ctx, raw)
	}
	if errors.Is(err, ErrConflict) { // the store works
		f.trouble(nil)
	}
	if err == nil || errors.Is(err, errUnconfirmed) {
		f.own = stored[nodeRow]{next, raw}
		f.commits++
		f.commitTime += time.Since(began)
	}
	return err
}

// explainConflict returns errUnconfirmed if the commit conflicted with an earlier try of itself.
func (f *fence) explainConflict(ctx context.Context, committed []byte) error {
	values, err := f.get(ctx, []string{f.key})
	switch {
	case err != nil:
		return err
	case bytes.Equal(values[0], committed):
		return errUnconfirmed
	case bytes.Equal(values[0], f.own.raw):
		return ErrConflict
	}
	return errEvicted
}

// read returns the values of keys, of which there may be none.
func (f *fence) read(ctx context.Context, keys []string) ([][]byte, error) {
	values, err := f.get(ctx, append(keys, f.key))
	switch {
	case err != nil:
		return nil, err
	case !bytes.Equal(values[len(keys)], f.own.raw):
		return nil, errEvicted
	}
	return values[:len(keys)], nil
}

func (f *fence) get(ctx context.Context, keys []string) (values [][]byte, err error) {
	err = f.persist(ctx, func(ctx context.Context) (err error) {
		values, err = f.store.Get(ctx, keys)
		return err
	})
	return values, err
}

// scan returns the rows of a table, which show by themselves whether the node's is among them.
func (f *fence) scan(ctx context.Context, l layout) (scanned []Row, err error) {
	const limit = 1 << 16
	err = f.persist(ctx, func(ctx context.Context) (err error) {
		scanned, err = f.store.Scan(ctx, l.meta(), l.afterShards(), limit)
		return err
	})
	return scanned, err
}

// create writes the node's row. It tries only once: a second try could bring back a row
// that the first had made and a peer had deleted.
func (f *fence) create(ctx context.Context, row nodeRow) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	f.own = stored[nodeRow]{row, nodeRows.encode(row)}
	return f.store.Commit(ctx, []Write{{Key: f.key, Value: f.own.raw, Conditional: true}})
}

// remove deletes the node's row, unless a peer has.
func (f *fence) remove(ctx context.Context) error {
	return f.persist(ctx, func(ctx context.Context) error {
		return f.store.Commit(ctx, []Write{{Key: f.key}})
	})
}
