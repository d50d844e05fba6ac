//go:build unix

package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.etcd.io/bbolt"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	perCall  = "a transaction a call"
	inMemory = "in memory"
)

type method = dispatch.Method[struct{}, int]

func rateWorkloads(d database, spreadGain, hotGain float64) []harness.Workload {
	columns := []harness.Metric{harness.Rate, harness.P50, harness.P99, harness.ClientCPU, harness.ServerCPU, harness.ServerAllocs}
	writes := func(name string, keys int, gain float64) harness.Workload {
		return harness.Workload{
			Name:    name + "-" + d.name,
			About:   fmt.Sprintf("64 callers change 200-byte records durably, at random among %d", keys),
			Columns: columns,
			Targets: []harness.Target{harness.Faster(gain, perCall)},
			Entries: []harness.Entry{
				d.entry(harness.Subject, serveNode, load(lookup, deposit, keys)),
				d.entry("stagecoach, AtMostOnce", serveNode, load(lookup, depositOnce, keys)),
				d.entry(perCall, servePerCall, load(harness.Dial, deposit, keys)),
			},
		}
	}
	return []harness.Workload{writes("writes", 1000, spreadGain), writes("hot", 1, hotGain), {
		Name:    "reads-" + d.name,
		About:   "64 callers read at random among 1,000 keys",
		Columns: columns,
		Targets: []harness.Target{harness.Faster(0.5, inMemory)},
		Entries: []harness.Entry{
			d.entry(harness.Subject, serveNode, load(lookup, balance, 1000)),
			onBolt.entry(inMemory, serveInMemory, load(harness.Dial, balance, 1000)),
		},
	}}
}

// load writes each key once, and then measures m.
func load(reach func(harness.Endpoint) (dispatch.Target, error), m method, count int) func(*harness.Round, string) error {
	return func(r *harness.Round, location string) error {
		server, err := r.StartServer(location)
		if err != nil {
			return err
		}
		target, err := reach(server.Endpoint)
		if err != nil {
			return err
		}
		keys, err := openAccounts(target, r.Count(count))
		if err != nil {
			return err
		}
		return r.Calls(callersOf(m, keys))
	}
}

// callersOf call m on keys at random.
func callersOf(m method, keys []dispatch.Target) []harness.Call {
	return slices.Repeat([]harness.Call{func(ctx context.Context) error {
		cents, err := m.Call(ctx, keys[rand.IntN(len(keys))], struct{}{})
		if err == nil && cents < 1 {
			return errors.New("an open account is empty")
		}
		return err
	}}, callers)
}

func openAccounts(target dispatch.Target, count int) ([]dispatch.Target, error) {
	keys := make([]dispatch.Target, count)
	return keys, harness.Parallel(count, func(i int) error {
		keys[i] = dispatch.Key(target, fmt.Sprint("account ", i))
		_, err := deposit.Call(context.Background(), keys[i], struct{}{})
		return err
	})
}

func serveKeyed(save func(ctx context.Context, key string, a *account) error) (harness.Endpoint, error) {
	service, err := dispatch.Keyed(harness.System(), dispatch.Spec{}, func(in *dispatch.Instance) (dispatch.Routes, error) {
		a := new(account)
		return a.routes(func(ctx context.Context) error { return save(ctx, in.Key(), a) }), nil
	}, deposit, depositOnce, balance)
	if err != nil {
		return harness.Endpoint{}, err
	}
	return harness.Offer(conn.ServerConfig{}, service)
}

func serveInMemory(string) (harness.Endpoint, error) {
	return serveKeyed(func(context.Context, string, *account) error { return nil })
}

// servePerCall is a keyed service whose handlers save their own state, with no fence.
func servePerCall(location string) (harness.Endpoint, error) {
	open := openBoltWriter
	if isPostgres(location) {
		open = openPostgresWriter
	}
	write, err := open(location)
	if err != nil {
		return harness.Endpoint{}, err
	}
	var body codec.Body[account]
	return serveKeyed(func(ctx context.Context, key string, a *account) error {
		value, err := body.Append(nil, *a)
		if err != nil {
			return err
		}
		return write(ctx, []byte(key), value)
	})
}

type writer func(ctx context.Context, key, value []byte) error

func openBoltWriter(path string) (writer, error) {
	db, err := bbolt.Open(path, 0o600, nil)
	return func(_ context.Context, key, value []byte) error {
		return db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("accounts"))
			if err != nil {
				return err
			}
			return bucket.Put(key, value)
		})
	}, err
}

// openPostgresWriter has a connection for each caller, so that the server can group their commits.
func openPostgresWriter(url string) (writer, error) {
	pool, err := pgxpool.New(context.Background(), fmt.Sprint(url, "&pool_max_conns=", callers))
	if err != nil {
		return nil, err
	}
	_, err = pool.Exec(context.Background(), `CREATE TABLE accounts (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 70)`)
	return func(ctx context.Context, key, value []byte) error {
		_, err := pool.Exec(ctx, `INSERT INTO accounts VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = excluded.value`, key, value)
		return err
	}, err
}
