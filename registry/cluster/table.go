package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/stagecoach/stagecoach/registry/internal/hashing"
)

// errFormat marks stored rows that this release cannot work with.
var errFormat = errors.New("cluster: the store has an unknown format")

// stored is a row with its encoding, which a conditional write needs.
type stored[T any] struct {
	row T
	raw []byte
}

// table is a service's nodes and shards at one instant. Its methods decide where
// shards belong, and do no I/O.
type table struct {
	meta   metaRow
	nodes  map[string]stored[nodeRow]
	shards [shards]stored[shardRow]
}

// read replaces the table with the rows of one scan, which begins at the meta row.
func (t *table) read(l layout, scanned []Row) error {
	if len(scanned) == 0 || scanned[0].Key != l.meta() {
		return fmt.Errorf("%w: the row %s is missing", errFormat, l.meta())
	}
	meta, err := metaRows.Decode(scanned[0].Value)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %s: %w", errFormat, l.meta(), err)
	case meta.Format != format.Format || meta.Hash != format.Hash || meta.Shards != format.Shards:
		return fmt.Errorf("%w: it is number %d, with %d shards by %q, and this release knows number %d; use the release that wrote it",
			errFormat, meta.Format, meta.Shards, meta.Hash, format.Format)
	}
	t.meta, t.nodes = meta, make(map[string]stored[nodeRow])
	for _, row := range scanned[1:] {
		if err := t.readRow(l, row); err != nil {
			return fmt.Errorf("%w: %q: %w", errFormat, row.Key, err)
		}
	}
	if found := len(scanned) - 1 - len(t.nodes); found != shards {
		return fmt.Errorf("%w: it has rows for %d of %d shards", errFormat, found, shards)
	}
	return nil
}

func (t *table) readRow(l layout, row Row) error {
	kind, name, _ := strings.Cut(strings.TrimPrefix(row.Key, string(l)), "/")
	if kind == "node" {
		node, err := nodeRows.Decode(row.Value)
		t.nodes[name] = stored[nodeRow]{node, row.Value}
		return err
	}
	n, err := strconv.ParseUint(name, 16, 8)
	if err != nil || bytes.Equal(t.shards[n].raw, row.Value) {
		return err
	}
	shard, err := shardRows.Decode(row.Value)
	t.shards[n] = stored[shardRow]{shard, row.Value}
	return err
}

// heir returns the node that should own a shard. It is the choice of rendezvous hashing
// among the nodes that can read the shard's records, or else among those of the highest
// version. If all are leaving, it is the last to go, or "" if there is none.
func (t *table) heir(shard int) (best string) {
	var bestVersion int
	var bestWeight uint64
	for id, node := range t.nodes {
		version := min(node.row.Version, t.shards[shard].row.Version)
		weight := hashing.Mix(hashing.String(id) + uint64(shard))
		better := best == "" || version > bestVersion || version == bestVersion && weight > bestWeight
		if better && !node.row.Leaving {
			best, bestVersion, bestWeight = id, version, weight
		}
	}
	if best == "" {
		return t.lastToGo()
	}
	return best
}

// lastToGo chooses the node that takes every shard when all are leaving, so that the
// others' sends have somewhere to run. It returns "" if one is not leaving, or none is open.
func (t *table) lastToGo() (best string) {
	var bestVersion int
	for id, node := range t.nodes {
		if !node.row.Leaving {
			return ""
		}
		version := node.row.Version
		better := best == "" || version > bestVersion || version == bestVersion && id < best
		if better && node.row.Open {
			best, bestVersion = id, version
		}
	}
	return best
}

// successor returns a shard's row in its next epoch.
func (t *table) successor(shard int) shardRow {
	row := t.shards[shard].row
	if row.Owner != "" && !t.owned(shard) {
		row.Evicted = row.Owner
	}
	row.Owner = t.heir(shard)
	row.Epoch++
	row.Version = max(row.Version, t.nodes[row.Owner].row.Version)
	return row
}

// owned reports whether the shard's owner has a row.
func (t *table) owned(shard int) bool {
	_, present := t.nodes[t.shards[shard].row.Owner]
	return present
}

// routes returns what callers need to know of the table.
func (t *table) routes() []route {
	routes := make([]route, shards)
	for n, shard := range t.shards {
		row := shard.row
		routes[n] = route{Shard: n, Epoch: row.Epoch, Owner: row.Owner, Address: t.nodes[row.Owner].row.Address, Evicted: row.Evicted}
	}
	return routes
}

// silence counts, for each node, the beats since its counter last moved.
type silence map[string]quiet

type quiet struct {
	counter uint64
	beats   int
}

// observe returns the counts after a look at the nodes, which is a beat or an extra look.
func (s silence) observe(nodes map[string]stored[nodeRow], beat bool) silence {
	next := make(silence, len(nodes))
	for id, node := range nodes {
		q := s[id]
		switch {
		case q.counter != node.row.Counter:
			q = quiet{counter: node.row.Counter}
		case beat:
			q.beats++
		}
		next[id] = q
	}
	return next
}
