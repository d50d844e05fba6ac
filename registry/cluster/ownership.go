package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// This file holds how a node gains and loses shards.

const (
	silentBeats = 6 // after which a peer is evicted
	maxDraining = 8
)

var errAddressConflict = errors.New("cluster: conflicting addresses")

// register creates the node's row, and takes the shards that have no owner.
func (n *node) register() error {
	if err := n.prepareStore(); err != nil {
		return err
	}
	if err := n.findPredecessors(); err != nil {
		return err
	}
	n.announce(nil) // before a peer can name it as an owner
	if err := n.fence.create(n.ctx, nodeRow{Address: n.member.address, Counter: 1, Version: n.host.version}); err != nil {
		n.fence.trouble(err)
		return err
	}
	if err := n.refresh(false); err != nil {
		return err
	}
	n.member.tell((*member).joined)
	return nil
}

// prepareStore reads the table, after writing its first rows if the service is new.
func (n *node) prepareStore() error {
	l := n.host.layout
	scanned, err := n.fence.scan(n.ctx, l)
	if err != nil {
		return err
	}
	if len(scanned) > 0 {
		return n.table.read(l, scanned)
	}
	meta := format
	meta.ID = newID()
	writes := []Write{{Key: l.meta(), Value: metaRows.encode(meta), Conditional: true}}
	for shard := range shards {
		writes = append(writes, Write{Key: l.shard(shard), Value: shardRows.encode(shardRow{})})
	}
	err = n.fence.persist(n.ctx, func(ctx context.Context) error { return n.host.store.Commit(ctx, writes) })
	if err != nil && !errors.Is(err, ErrConflict) {
		return err
	}
	return n.readTable()
}

// newID returns 80 random bits as text.
func newID() string { return rand.Text()[:16] }

func (n *node) readTable() error {
	scanned, err := n.fence.scan(n.ctx, n.host.layout)
	if err != nil {
		return err
	}
	return n.table.read(n.host.layout, scanned)
}

// checkAddresses says why two nodes cannot both run, or returns nil if they can.
func checkAddresses(own, other string) error {
	switch {
	case own == "" || other == "":
		return fmt.Errorf(`%w: a node that joins with the address "" must be the only one, and the store has another that is running`, errAddressConflict)
	case own == other:
		return fmt.Errorf("%w: another running node has the address %s; give each node the one at which the others reach it", errAddressConflict, own)
	}
	return nil
}

// findPredecessors marks as dead the rows that cannot stand beside this node's.
// Their nodes may still be running, so their counters are watched first.
func (n *node) findPredecessors() error {
	address := n.member.address
	rivals := make(map[string]uint64)
	for id, other := range n.table.nodes {
		if !n.dead[id] && checkAddresses(address, other.row.Address) != nil {
			rivals[id] = other.row.Counter
		}
	}
	for beats := 0; len(rivals) > 0 && beats < silentBeats; beats++ {
		chans.Sleep(n.ctx, beatPeriod)
		if err := n.readTable(); err != nil {
			return err
		}
		for id, counter := range rivals {
			other, present := n.table.nodes[id]
			switch {
			case !present:
				delete(rivals, id)
			case other.row.Counter != counter && !other.row.Leaving:
				return checkAddresses(address, other.row.Address)
			}
		}
	}
	for id := range rivals {
		n.dead[id] = true
	}
	return nil
}

func (n *node) beat() error {
	if err := n.fence.commit(n.ctx, nil); err != nil {
		return err
	}
	return n.refresh(true)
}

// refresh reads the table and acts on it.
func (n *node) refresh(beat bool) error {
	defer clear(n.dead)
	// After a few conflicts in a row the peer is evidently busy, or another node is at work.
	for range 3 {
		if err := n.readTable(); err != nil {
			return err
		}
		if !bytes.Equal(n.table.nodes[n.id].raw, n.fence.own.raw) {
			return errEvicted
		}
		n.silence = n.silence.observe(n.table.nodes, beat)
		beat = false
		err := n.repair()
		if err == nil {
			break
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
	n.adjust()
	return nil
}

// repair evicts dead peers, and gives each shard without an owner to its heir.
func (n *node) repair() error {
	before := n.table.nodes
	n.table.nodes = make(map[string]stored[nodeRow])
	var evictions []Write
	for id, peer := range before {
		// A node that is leaving gives up its address while it still runs its last sends.
		// Nor can such a node stand in for a peer that it takes for dead by mistake.
		dead := n.dead[id] && !peer.row.Leaving && !n.fence.own.row.Leaving
		if id != n.id && (dead || n.silence[id].beats >= silentBeats) {
			evictions = append(evictions, Write{Key: n.host.layout.node(id), Conditional: true, Old: peer.raw})
		} else {
			n.table.nodes[id] = peer
		}
	}
	var orphans []int
	for shard := range shards {
		if !n.table.owned(shard) && n.table.heir(shard) != "" {
			orphans = append(orphans, shard)
		}
	}
	if len(evictions)+len(orphans) == 0 {
		return nil
	}
	if err := n.reassign(orphans, evictions); err != nil {
		n.table.nodes = before
		return err
	}
	for id, peer := range before {
		if _, present := n.table.nodes[id]; !present {
			n.member.log.Warn().Str("node", id).Str("address", peer.row.Address).Msg("evicted a node that had stopped")
		}
	}
	return nil
}

// reassign commits the next epoch of the shards, together with other writes.
func (n *node) reassign(moving []int, writes []Write) error {
	next := make([]stored[shardRow], len(moving))
	for i, shard := range moving {
		row := n.table.successor(shard)
		next[i] = stored[shardRow]{row, shardRows.encode(row)}
		writes = append(writes, Write{Key: n.host.layout.shard(shard), Value: next[i].raw, Conditional: true, Old: n.table.shards[shard].raw})
	}
	if err := n.fence.commit(n.ctx, writes); err != nil {
		return err
	}
	for i, shard := range moving {
		n.table.shards[shard] = next[i]
	}
	return nil
}

// adjust takes up the shards that the table gives the node, begins to drain those
// that belong elsewhere, and tells the router and the member.
func (n *node) adjust() {
	var gained []*lease
	for shard, s := range n.table.shards {
		if s.row.Owner != n.id {
			continue
		}
		if n.leases[shard] == nil {
			n.leases[shard] = newLease(n, shard, s.row.Epoch)
			gained = append(gained, n.leases[shard])
			n.moves++
		}
		l := n.leases[shard]
		if len(n.draining) < maxDraining && l.closingSince.IsZero() && n.mustGiveUp(shard) {
			l.beginDrain()
			n.draining = append(n.draining, l)
		}
	}
	n.announce(n.table.routes())
	report := n.report()
	n.member.tell(func(m *member) { m.hearNode(report, gained) })
}

func (n *node) mustGiveUp(shard int) bool {
	heir := n.table.heir(shard)
	if heir == "" {
		return chans.IsClosed(n.dismissed)
	}
	return heir != n.id
}

func (n *node) hasLeases() bool {
	return slices.ContainsFunc(n.leases[:], func(l *lease) bool { return l != nil })
}

// announce returns once the router's view has the node and the routes.
func (n *node) announce(routes []route) {
	secret := secret(n.table.meta.ID)
	news := shardMap{Store: secret.publicID(), Service: n.host.instance, Routes: routes}
	hasHeir := n.table.heir(0) != ""               // all shards have one, or none has
	_ = n.host.router.run(func(r *routing) error { // without a router there is nobody to tell
		r.hearNode(n, secret, news, hasHeir)
		return nil
	})
}

// handOver gives the shards that have drained to their heirs.
func (n *node) handOver() error {
	var drained []int
	n.draining = slices.DeleteFunc(n.draining, func(l *lease) bool {
		over := l.drained(n.host.drainTimeout)
		if over {
			drained = append(drained, l.shard)
		}
		return over
	})
	if len(drained) == 0 {
		return nil
	}
	if err := n.flush(); err != nil {
		return err
	}
	for _, shard := range drained {
		n.leases[shard].end()
		n.leases[shard] = nil
		n.moves++
	}
	if err := n.reassign(drained, nil); err != nil {
		return err
	}
	if n.fence.own.row.Leaving && !n.hasLeases() {
		return n.refresh(false) // a peer may have handed it more
	}
	n.adjust()
	return nil
}

// drainTimeoutOf applies the defaults of actor.Spec.StopTimeout.
func drainTimeoutOf(stopTimeout time.Duration) time.Duration {
	switch {
	case stopTimeout < 0:
		return 1<<63 - 1
	case stopTimeout == 0:
		return 5 * time.Second
	}
	return stopTimeout
}
