// Package bolt keeps a cluster's state in one file, with go.etcd.io/bbolt. It needs
// nothing installed. The file serves the nodes of one process; for more than that,
// use package postgres.
package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/internal/closer"
)

const bucket = "stagecoach"

// Store is a cluster.Store. Stop and Shutdown close its file.
type Store struct {
	actor.Handle
	db *bbolt.DB
}

// Open opens the file at path, or creates it. The store lasts as long as parent, so
// open it before the services that use it.
func Open(parent actor.Parent, path string) (*Store, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("bolt: %s is already open; share one Store within a process, and use package postgres for several processes", path)
	}
	if err != nil {
		return nil, fmt.Errorf("bolt: opening %s: %w", path, err)
	}
	s := &Store{db: db}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists([]byte(bucket))
		return err
	})
	if err == nil {
		s.Handle, err = closer.Spawn(parent, "bolt#", func() { db.Close() })
	}
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("bolt: opening %s: %w", path, err)
	}
	return s, nil
}

// Get implements cluster.Store.
func (s *Store) Get(ctx context.Context, keys []string) ([][]byte, error) {
	values := make([][]byte, len(keys))
	err := transact(ctx, s.db.View, func(table *bbolt.Bucket) error {
		for i, key := range keys {
			values[i] = bytes.Clone(table.Get([]byte(key)))
		}
		return nil
	})
	return values, err
}

// Scan implements cluster.Store.
func (s *Store) Scan(ctx context.Context, from, to string, limit int) ([]cluster.Row, error) {
	var rows []cluster.Row
	err := transact(ctx, s.db.View, func(table *bbolt.Bucket) error {
		cursor := table.Cursor()
		key, value := cursor.Seek([]byte(from))
		for key != nil && string(key) < to && len(rows) < limit {
			rows = append(rows, cluster.Row{Key: string(key), Value: bytes.Clone(value)})
			key, value = cursor.Next()
		}
		return nil
	})
	return rows, err
}

// Commit implements cluster.Store.
func (s *Store) Commit(ctx context.Context, writes []cluster.Write) error {
	return transact(ctx, s.db.Update, func(table *bbolt.Bucket) error {
		for _, w := range writes {
			if err := apply(table, w); err != nil {
				return err
			}
		}
		return nil
	})
}

func apply(table *bbolt.Bucket, w cluster.Write) error {
	key := []byte(w.Key)
	switch {
	case w.Conditional && !bytes.Equal(table.Get(key), w.Old):
		return cluster.ErrConflict
	case w.Value == nil:
		return table.Delete(key)
	}
	return table.Put(key, w.Value)
}

// transact runs f in a transaction, which cannot be interrupted once it has begun.
func transact(ctx context.Context, begin func(func(*bbolt.Tx) error) error, f func(*bbolt.Bucket) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return begin(func(tx *bbolt.Tx) error { return f(tx.Bucket([]byte(bucket))) })
}
