// Package postgres keeps a cluster's state in a table of PostgreSQL, with
// github.com/jackc/pgx. Nodes on any number of machines can share it.
package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
	"github.com/stagecoach/stagecoach/registry/cluster/internal/closer"
)

// createTable needs no right to create tables if the table exists. The lock is for
// nodes that start together. Free space in each page spares updates a change of the index.
const createTable = `
DO $$ BEGIN
	IF to_regclass('stagecoach') IS NULL THEN
		PERFORM pg_advisory_xact_lock(hashtext('stagecoach'));
		CREATE TABLE IF NOT EXISTS stagecoach (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 70);
	END IF;
END $$`

// settings keep a plan that was made while the table was small from scanning all of it
// later, and keep a commit durable where the server's default is not.
const settings = `
SET enable_seqscan = off;
SET jit = off;
SET plan_cache_mode = force_generic_plan;
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

// commit is one statement, so that a client that freezes cannot hold a lock. FOR UPDATE
// waits for a commit that is changing a condition's row, and then checks its new value.
// A row that must not exist, and does, fails the statement with a unique violation.
const commit = `
WITH held AS (
	SELECT FROM stagecoach
	WHERE key = ANY($1::bytea[]) AND value = ($2::bytea[])[array_position($1, key)]
	ORDER BY key FOR UPDATE
), verdict AS (
	SELECT count(*) = coalesce(cardinality($1), 0) AS holds FROM held
), created AS (
	INSERT INTO stagecoach SELECT * FROM unnest($3::bytea[], $4::bytea[]) WHERE (SELECT holds FROM verdict)
), put AS (
	INSERT INTO stagecoach SELECT * FROM unnest($5::bytea[], $6::bytea[]) WHERE (SELECT holds FROM verdict)
	ON CONFLICT (key) DO UPDATE SET value = excluded.value
), deleted AS (
	DELETE FROM stagecoach WHERE key = ANY($7::bytea[]) AND (SELECT holds FROM verdict)
)
SELECT holds FROM verdict`

const (
	get  = `SELECT key, value FROM stagecoach WHERE key = ANY($1::bytea[])`
	scan = `SELECT key, value FROM stagecoach WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3`

	uniqueViolation = "23505"
)

// Store is a cluster.Store. Stop and Shutdown close its connections.
type Store struct {
	actor.Handle
	pool *pgxpool.Pool
}

// Open connects to the database at a URL such as "postgres://user:password@host/name",
// and creates the table "stagecoach" there unless it exists. Later it reconnects whenever
// it must. The store lasts as long as parent, so open it before the services that use it.
func Open(parent actor.Parent, url string) (*Store, error) {
	if url == "" {
		return nil, errors.New(`postgres: the URL is empty; write "postgres://user:password@host/name"`)
	}
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	cfg.AfterConnect = prepare
	cfg.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary // a replica's reads may be stale
	pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), dispatch.DefaultTimeout)
	defer cancel()
	s := &Store{pool: pool}
	_, err = pool.Exec(ctx, createTable)
	if err == nil {
		s.Handle, err = closer.Spawn(parent, "postgres#", pool.Close)
	}
	if err != nil {
		pool.Close()
		return nil, fmt.Errorf("postgres: opening the table stagecoach: %w", err)
	}
	return s, nil
}

func prepare(ctx context.Context, c *pgx.Conn) error {
	_, err := c.Exec(ctx, settings)
	return err
}

// Get implements cluster.Store.
func (s *Store) Get(ctx context.Context, keys []string) ([][]byte, error) {
	wanted := make([][]byte, len(keys))
	for i, key := range keys {
		wanted[i] = []byte(key)
	}
	rows, err := s.query(ctx, get, wanted)
	if err != nil {
		return nil, err
	}
	found := make(map[string][]byte, len(rows))
	for _, row := range rows {
		found[row.Key] = row.Value
	}
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = found[key]
	}
	return values, nil
}

// Scan implements cluster.Store.
func (s *Store) Scan(ctx context.Context, from, to string, limit int) ([]cluster.Row, error) {
	return s.query(ctx, scan, []byte(from), []byte(to), limit)
}

func (s *Store) query(ctx context.Context, sql string, args ...any) ([]cluster.Row, error) {
	rows, err := s.pool.Query(ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (cluster.Row, error) {
		var key, value []byte
		err := row.Scan(&key, &value)
		return cluster.Row{Key: string(key), Value: value}, err
	})
}

// columns holds rows as the two arrays that a statement takes.
type columns struct{ keys, values [][]byte }

func (c *columns) add(key string, value []byte) {
	c.keys = append(c.keys, []byte(key))
	c.values = append(c.values, value)
}

// Commit implements cluster.Store.
func (s *Store) Commit(ctx context.Context, writes []cluster.Write) error {
	var conditions, creations, deletions columns
	puts := columns{make([][]byte, 0, len(writes)), make([][]byte, 0, len(writes))}
	for _, w := range writes {
		if w.Conditional && w.Old != nil {
			conditions.add(w.Key, w.Old)
		}
		switch {
		case w.Conditional && w.Old == nil:
			creations.add(w.Key, w.Value)
		case w.Value == nil:
			deletions.add(w.Key, nil)
		default:
			puts.add(w.Key, w.Value)
		}
	}
	var holds bool
	err := s.pool.QueryRow(ctx, commit, conditions.keys, conditions.values,
		creations.keys, creations.values, puts.keys, puts.values, deletions.keys).Scan(&holds)
	failure, stated := errors.AsType[*pgconn.PgError](err)
	if err == nil && !holds || stated && failure.Code == uniqueViolation {
		return cluster.ErrConflict
	}
	return err
}
