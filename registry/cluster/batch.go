package cluster

import (
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
)

const (
	inboxSize     = 4096
	maxBatchRows  = 1024
	maxBatchBytes = 4 << 20

	// A record of up to smallRecord bytes needs only a place in the inbox. A larger one
	// also needs credit, of which a node has 32 MiB.
	smallRecord = 8 << 10
	creditUnit  = 32 << 10
	creditUnits = 1024
)

// submission is what a key's actor gives its node after a turn.
type submission struct {
	lease   *lease
	key     string
	change  *change // nil if the turn changed nothing
	outputs []output
}

// change is a key's next record, and the difference that it makes to the index of reminders.
type change struct {
	row            string // the record's key in the store
	record         record
	added, removed []reminder
	credit         int           // units that it holds
	settled        chan struct{} // if it got no credit, its key waits for this to close
}

// settle lets the outputs go, or withholds them for a reason.
func (s *submission) settle(reason error) {
	for _, o := range s.outputs {
		o.deliver(reason)
	}
	if c := s.change; c != nil {
		s.lease.node.inbox.refund(c.credit)
		if c.settled != nil {
			close(c.settled)
		}
	}
}

func fencedOut() error {
	return dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown, "the node lost the key before it could confirm the call")
}

// load asks for a key's record, as of all earlier submissions.
type load struct {
	key, row string
	result   chan<- loaded // has room for it
}

// loaded has no lease if the node does not own the key.
type loaded struct {
	lease   *lease
	value   []byte
	dropped moment // of the shard
}

// request is a load if that has a key, and else a submission.
type request struct {
	submission submission
	load       load
}

// inbox carries requests from any goroutine to a node, in order.
type inbox struct {
	requests chan request
	credit   chan struct{}   // a token for each unit in use
	ended    <-chan struct{} // the node takes no more requests
}

func newInbox(ended <-chan struct{}) inbox {
	return inbox{make(chan request, inboxSize), make(chan struct{}, creditUnits), ended}
}

// put waits for room, or for giveUp to close. Every request is answered or settled.
func (in inbox) put(r request, giveUp <-chan struct{}) (accepted bool) {
	accepted = chans.Offer(in.requests, r)
	if !accepted {
		select {
		case in.requests <- r:
			accepted = true
		case <-in.ended:
		case <-giveUp:
		}
	}
	if !accepted {
		r.refuse()
	}
	if chans.IsClosed(in.ended) { // the node may have made its last sweep
		in.refuseAll()
	}
	return accepted
}

func (in inbox) refuseAll() {
	for r, ok := chans.Poll(in.requests); ok; r, ok = chans.Poll(in.requests) {
		r.refuse()
	}
}

func (r *request) refuse() {
	if r.load.key != "" {
		r.load.result <- loaded{}
	} else {
		r.submission.settle(fencedOut())
	}
}

// borrow takes credit for a record of that size, if all of it is there.
func (in inbox) borrow(size int) (units int, ok bool) {
	for size > smallRecord && units*creditUnit < size {
		if !chans.Offer(in.credit, struct{}{}) {
			in.refund(units)
			return 0, false
		}
		units++
	}
	return units, true
}

func (in inbox) refund(units int) {
	for range units {
		<-in.credit
	}
}

// batch gathers the requests of one round trip to the store. Of each key's records
// it keeps only the last.
type batch struct {
	layout      layout
	submissions []submission
	loads       []load
	records     map[string]*change // by key
	index       map[string][]byte  // the rows of reminders; nil deletes one
	earliest    map[int]int64      // by shard, the time of the first new reminder
	bytes       int
}

func newBatch(l layout) *batch {
	return &batch{layout: l, records: make(map[string]*change), index: make(map[string][]byte), earliest: make(map[int]int64)}
}

func (b *batch) reset() {
	clear(b.submissions)
	clear(b.records)
	clear(b.index)
	clear(b.earliest)
	b.submissions, b.loads, b.bytes = b.submissions[:0], nil, 0
}

func (b *batch) full() bool {
	return len(b.submissions) >= inboxSize || len(b.records)+len(b.index)+len(b.loads) >= maxBatchRows || b.bytes >= maxBatchBytes
}

func (b *batch) add(s submission) {
	b.submissions = append(b.submissions, s)
	c, shard := s.change, s.lease.shard
	if c == nil {
		return
	}
	if earlier := b.records[s.key]; earlier != nil {
		b.bytes -= earlier.record.size()
	}
	b.records[s.key] = c
	b.bytes += c.record.size()
	for _, r := range c.removed {
		b.index[b.layout.due(shard, r)] = nil
	}
	for _, r := range c.added {
		b.index[b.layout.due(shard, r)] = dueRows.encode(dueRow{s.key, r})
		b.bytes += r.size()
		if first, seen := b.earliest[shard]; !seen || r.At < first {
			b.earliest[shard] = r.At
		}
	}
}

// writes also returns, by shard, the newest Dropped of the records that it deletes.
func (b *batch) writes() (writes []Write, dropped map[int]moment) {
	dropped = make(map[int]moment)
	writes = make([]Write, 0, len(b.records)+len(b.index)+1)
	for key, c := range b.records {
		w, r := Write{Key: c.row}, &c.record
		if r.empty() {
			dropped[shardOf(key)] = latest(dropped[shardOf(key)], r.Dropped)
		} else {
			w.Value = records.encodeIn(make([]byte, 0, r.size()+64), *r)
		}
		writes = append(writes, w)
	}
	for key, value := range b.index {
		writes = append(writes, Write{Key: key, Value: value})
	}
	return writes, dropped
}

// settle ends the batch's submissions, once.
func (b *batch) settle(reason error) {
	for i := range b.submissions {
		b.submissions[i].settle(reason)
	}
	clear(b.submissions)
	b.submissions = b.submissions[:0]
}
