package cluster

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
)

const (
	beatPeriod = 250 * time.Millisecond
	drainPoll  = time.Millisecond
)

// node is one identity of a member, from the creation of its row to the deletion. It
// runs as a task of the keeper, and waits for the store on its own goroutine. What
// keys submit meanwhile gathers in its inbox, and makes the next batch.
type node struct {
	// All fixed, and safe for any goroutine.
	host    *host
	member  *membership
	id      string
	ctx     context.Context // ends with the node
	evict   context.CancelCauseFunc
	inbox   inbox
	changed chan struct{} // a hint that the table has changed
	refused chan string   // the ids of peers whose address refuses connections

	staying   chan struct{} // the node closes it when it is leaving, and its server may close
	dismissed chan struct{} // the keeper closes it to make the node give up all that it has left, and go

	// Only the node touches the rest.
	fence    fence
	table    table
	silence  silence
	dead     map[string]bool // peers to evict at once
	leases   [shards]*lease
	draining []*lease
	batch    *batch
	moves    uint64

	// How long a leaving node has waited. Beats count it, so it stands still while the store is down.
	shardWait time.Duration // for all shards to come to it
	sendWait  time.Duration // for the other nodes to run their sends
}

// run returns nil once the node has left, and else why it ended.
func (n *node) run() error {
	defer n.end()
	if err := n.register(); err != nil {
		return err
	}
	beats := time.NewTicker(beatPeriod)
	defer beats.Stop()
	drains := time.NewTicker(drainPoll)
	defer drains.Stop()
	leave, dismissed := n.member.leave, n.dismissed

	for dismissed != nil || n.hasLeases() {
		if err := n.advanceLeave(); err != nil {
			return err
		}
		var drain <-chan time.Time
		if len(n.draining) > 0 {
			drain = drains.C
		}
		var err error
		select {
		case r := <-n.inbox.requests:
			n.take(r)
			runtime.Gosched() // Go runs the goroutine woken last first, so other keys are about to submit too
			_, err = n.serve()
		case <-beats.C:
			n.countWait()
			err = n.beat()
		case <-n.changed:
			err = n.refresh(false)
		case id := <-n.refused:
			n.dead[id] = true
			err = n.refresh(false)
		case <-drain:
			err = n.handOver()
		case <-leave:
			leave = nil
			err = n.markLeaving(true)
		case <-dismissed:
			leave, dismissed = nil, nil
			err = n.markLeaving(false)
		case <-n.ctx.Done():
			err = context.Cause(n.ctx)
		}
		if err != nil {
			return err
		}
	}
	return n.fence.remove(n.ctx)
}

func (n *node) markLeaving(open bool) error {
	n.fence.own.row.Leaving, n.fence.own.row.Open = true, open
	return n.beat()
}

// advanceLeave lets a leaving node's server close once its shards have moved, and no other node needs it.
func (n *node) advanceLeave() error {
	own := &n.fence.own.row
	if own.Open && len(n.draining) == 0 && !n.awaitsOthers() {
		if err := n.markLeaving(false); err != nil {
			return err
		}
	}
	if own.Leaving && !own.Open && len(n.draining) == 0 {
		n.stay()
	}
	return nil
}

// countWait gives hand-overs a drainTimeout of their own, since one slow call can use up that much.
func (n *node) countWait() {
	if !n.fence.own.row.Open {
		return
	}
	handingOver := len(n.draining) > 0 || slices.Contains(n.leases[:], nil)
	if handingOver && n.shardWait < n.host.drainTimeout {
		n.shardWait += beatPeriod
	} else {
		n.sendWait += beatPeriod
	}
}

// awaitsOthers relies on this: a leaving node keeps its row until its sends have run.
func (n *node) awaitsOthers() bool {
	return len(n.table.nodes) > 1 && n.table.lastToGo() == n.id && n.sendWait <= n.host.drainTimeout
}

// stay tells the member, the keys and the watches that the node has no shard with an heir.
func (n *node) stay() {
	if !chans.IsClosed(n.staying) {
		close(n.staying)
		n.host.router.tell(func(r *routing) {
			r.publish(func(*view) {}) // wakes the watches
			r.checkTouch()
		})
	}
}

// end drops the node's keys, and answers what it still holds.
func (n *node) end() {
	n.evict(errEvicted)
	n.batch.settle(fencedOut())
	for _, l := range n.batch.loads {
		l.result <- loaded{}
	}
	n.inbox.refuseAll()
}

func (n *node) take(r request) {
	switch s := r.submission; {
	case r.load.key != "" && n.leases[shardOf(r.load.key)] != nil:
		n.batch.loads = append(n.batch.loads, r.load)
	case s.lease != nil && s.lease == n.leases[s.lease.shard]:
		n.batch.add(s)
	default:
		r.refuse()
	}
}

// serve fills the batch from the inbox and carries it out. It reports whether it
// found the inbox empty.
func (n *node) serve() (emptied bool, err error) {
	b := n.batch
	for !emptied && !b.full() {
		r, ok := chans.Poll(n.inbox.requests)
		if ok {
			n.take(r)
		}
		emptied = !ok
	}
	if len(b.records) > 0 {
		if err := n.save(); err != nil {
			return false, err
		}
		b.settle(nil)
	}
	if len(b.submissions)+len(b.loads) > 0 {
		if err := n.load(); err != nil {
			return false, err
		}
		b.settle(nil)
	}
	b.reset()
	return emptied, nil
}

func (n *node) save() error {
	writes, dropped := n.batch.writes()
	for shard, moment := range dropped {
		if s := &n.table.shards[shard]; moment.after(s.row.Dropped) {
			s.row.Dropped = moment
			s.raw = shardRows.encode(s.row)
			writes = append(writes, Write{Key: n.host.layout.shard(shard), Value: s.raw})
		}
	}
	if err := n.fence.commit(n.ctx, writes); err != nil {
		return err
	}
	if len(n.batch.earliest) > 0 {
		earliest := maps.Clone(n.batch.earliest)
		n.member.tell(func(m *member) { m.reminders.expect(earliest) })
	}
	return nil
}

// load answers the batch's loads. Its read also confirms submissions that changed nothing.
func (n *node) load() error {
	keys := make([]string, len(n.batch.loads), len(n.batch.loads)+1)
	for i, l := range n.batch.loads {
		keys[i] = l.row
	}
	values, err := n.fence.read(n.ctx, keys)
	if err != nil {
		return err
	}
	for i, l := range n.batch.loads {
		shard := shardOf(l.key)
		l.result <- loaded{n.leases[shard], values[i], n.table.shards[shard].row.Dropped}
	}
	n.batch.loads = nil
	return nil
}

// flush serves all that is now in the inbox.
func (n *node) flush() error {
	for range inboxSize {
		emptied, err := n.serve()
		if emptied || err != nil {
			return err
		}
	}
	return nil
}
