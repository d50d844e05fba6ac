package cluster

import (
	"fmt"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/registry/internal/hashing"
)

// This file and record.go hold the stored format. docs/cluster.md describes it.

const shards = 256

// format is the only one that this release reads and writes.
var format = metaRow{Format: 1, Hash: "fnv1a-splitmix", Shards: shards}

// metaRow says how a service's other rows are to be read.
type metaRow struct {
	Format int    `cbor:"format"`
	Hash   string `cbor:"hash"`
	Shards int    `cbor:"shards"`
	// ID is random, and is the secret of the nodes.
	ID string `cbor:"id"`
}

// nodeRow is a node's lease and its fence. Every commit of the node depends on it, and
// raises its counter. A node whose row is deleted has been evicted for good.
type nodeRow struct {
	Address string `cbor:"address"`
	Counter uint64 `cbor:"counter"`
	Version int    `cbor:"version,omitempty"`
	Leaving bool   `cbor:"leaving,omitempty"`
	// Open says that a leaving node's server is still open, so that it can outlast the others.
	Open bool `cbor:"open,omitempty"`
}

// shardRow names a shard's owner. Every change of owner raises the epoch.
type shardRow struct {
	Owner string `cbor:"owner,omitempty"`
	Epoch uint64 `cbor:"epoch"`
	// Version is the highest state version of its owners so far.
	Version int `cbor:"version,omitempty"`
	// Evicted is the last owner that lost the shard without handing it over.
	Evicted string `cbor:"evicted,omitempty"`
	// Dropped is the newest record.Dropped of the records that were deleted.
	Dropped moment `cbor:"dropped,omitzero"`
}

// dueRow is a reminder in its shard's index, which is in order of time.
type dueRow struct {
	Key      string   `cbor:"key"`
	Reminder reminder `cbor:"reminder"`
}

var (
	metaRows  = rowsOf[metaRow]()
	nodeRows  = rowsOf[nodeRow]()
	shardRows = rowsOf[shardRow]()
	dueRows   = rowsOf[dueRow]()
	records   = rowsOf[record]()
)

// rows encodes and decodes one kind of row.
type rows[T any] struct{ codec.Body[T] }

func rowsOf[T any]() rows[T] {
	body, err := codec.For[T](codec.Sorted(codec.CBOR))
	if err != nil {
		panic(err)
	}
	return rows[T]{body}
}

// encode cannot fail, since rows hold only numbers, strings and bytes.
func (r rows[T]) encode(row T) []byte { return r.encodeIn(nil, row) }

func (r rows[T]) encodeIn(buf []byte, row T) []byte {
	value, err := r.Append(buf, row)
	if err != nil {
		panic(err)
	}
	return value
}

// layout is the prefix of one service's rows, and makes their keys. The rows of the
// format, the nodes and the shards are neighbours, so that one scan reads them all.
type layout string

func (l layout) meta() string          { return string(l) + "meta" }
func (l layout) node(id string) string { return string(l) + "node/" + id }
func (l layout) shard(n int) string    { return fmt.Sprintf("%sshard/%02x", l, n) }
func (l layout) afterShards() string   { return string(l) + "shard0" }

func (l layout) record(key string) string {
	return fmt.Sprintf("%skey/%016x/%s", l, hashing.String(key), key)
}

func (l layout) due(shard int, r reminder) string {
	return fmt.Sprintf("%sdue/%02x/%016x/%016x", l, shard, r.At, r.ID)
}

func (l layout) dueRange(shard int) (from, to string) {
	prefix := fmt.Sprintf("%sdue/%02x", l, shard)
	return prefix + "/", prefix + "0"
}

func shardOf(key string) int { return int(hashing.String(key) >> 56) }
