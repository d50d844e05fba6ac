package cluster

import (
	"bytes"
	"context"
	"fmt"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/gate"
)

// key is one life of a key's actor, which lies within one lease. It runs each call and
// timer as a turn, and gives the node what the turn changed and answered.
type key struct {
	// Fixed once it has loaded, and safe for any goroutine.
	host    *host
	name    string
	row     string // its record's key in the store
	lease   *lease
	stopped <-chan struct{} // closed when the actor is told to stop
	wake    signal          // holds a token when an open call has output

	// Only the key's actor touches the rest.
	in        *dispatch.Instance
	state     state
	saved     record // as last loaded or submitted
	encoded   []byte // the state at the end of the last turn
	scratch   []byte
	unsaved   bool       // init changed the state, and no turn has saved that yet
	reminders []reminder // as the turn has left them
	edited    bool       // the turn called Remind or Delete
	deleted   bool
	over      bool // the actor ends after this turn, and saves nothing more
	leaving   bool // its node stays only to run what it has accepted
	open      map[*call]struct{}
}

// moved refuses a call that the key's owner may take, if the caller tries again.
func (k *key) moved() error {
	return dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "the key %q has moved, or is moving", k.name)
}

// openKey is the init of each key's actor.
func (h *host) openKey(in *dispatch.Instance) (dispatch.Routes, gate.Key, error) {
	k := &key{host: h, name: in.Key(), row: h.layout.record(in.Key()), in: in, state: h.newState(), stopped: in.Context().Done()}
	if err := k.load(); err != nil {
		return nil, nil, err
	}
	if k.lease == nil {
		return nil, &strayKey{key: k}, nil
	}
	before, err := k.state.encode(nil)
	if err != nil {
		return nil, nil, err
	}
	in.Watch(k.lease.ctx, func(context.Context, actor.Ended) error {
		k.end()
		return nil
	})
	in.Defer(k.abandonOpenCalls)
	in.WrapTasks(k.runTask)

	routes, err := k.state.init(in)
	if err != nil {
		return nil, nil, err
	}
	k.encoded, err = k.state.encode(nil)
	holdsNothing := len(k.saved.State) == 0 && k.state.blank() // so that a read of an unknown key stores no record
	k.unsaved = !holdsNothing && !bytes.Equal(before, k.encoded)
	return append(dispatch.Routes{}, routes...), k, err // not nil, which would stand for a stray key
}

// end stops the actor after this turn. Its waiting calls go to the next.
func (k *key) end() {
	k.over = true
	k.in.End()
}

// strayKey is the actor of a key that its node does not own. It passes on or refuses
// the calls that are waiting, and ends.
type strayKey struct {
	*key
	ending bool
}

// Serve implements gate.Key.
func (s *strayKey) Serve(ctx context.Context, held gate.Call) error {
	if !s.ending {
		s.ending = true
		s.in.After(0, func(context.Context) error {
			s.end()
			return nil
		})
	}
	return s.key.Serve(ctx, held)
}

// load leaves the key without a lease if the node does not own it.
func (k *key) load() error {
	h := k.host
	v, err := h.router.view(context.Background())
	if err != nil || v.node == nil || v.places[shardOf(k.name)].Owner != v.node.id {
		return nil //nolint:nilerr // Without a router there is no node.
	}
	result := make(chan loaded, 1)
	v.node.inbox.put(request{load: load{k.name, k.row, result}}, k.stopped)
	var found loaded
	select {
	case found = <-result:
	case <-k.stopped:
	}
	if found.lease == nil {
		return nil
	}

	k.lease, k.saved = found.lease, record{Dropped: found.dropped}
	if found.value != nil {
		k.saved, err = records.Decode(found.value)
	}
	switch {
	case err != nil:
	case k.saved.Version > h.version:
		return fmt.Errorf("the record of %q has version %d, and this node has Config.Version %d", k.name, k.saved.Version, h.version)
	case k.saved.Version < h.version:
		err = k.state.migrate(k.saved.State)
	default:
		err = k.state.decode(k.saved.State)
	}
	if err != nil {
		return fmt.Errorf("the record of %q is unreadable, and is left as it is: %w; if the state's type has changed, raise Config.Version in the newer code", k.name, err)
	}
	k.reminders = k.saved.Reminders
	return nil
}

// Serve implements gate.Key.
func (k *key) Serve(ctx context.Context, held gate.Call) error {
	info := dispatch.InfoOf(ctx)
	a, err := attemptOf(&info)
	if err != nil {
		return err
	}
	switch admitted := k.admit(a, info.OneWay); {
	case !admitted && a.plain:
		return k.host.forward(ctx, info, held)
	case !admitted:
		return k.moved()
	}
	c := &call{held: held, attempt: a, once: info.Method.AtMostOnce, running: true}
	if answer, known := k.recall(c); known {
		k.endTurn(c, answer)
		return nil
	}

	c.turn = turn{Context: ctx, key: k, holdsKey: !held.Deferred(), chain: a.chain}
	if held.Deferred() {
		k.keepOpen(ctx, c, info.Method.Shape != dispatch.Unary)
	}
	answer := gate.Answer{Err: errCrashed} // stands if the handler panics
	defer func() { k.endTurn(c, answer) }()
	answer = held.Run(&c.turn)
	if c.early {
		answer.Body = nil // it could show what is not yet durable
	}
	return nil
}

// admit reports whether an attempt may run here, and if so counts it as running.
func (k *key) admit(a attempt, send bool) bool {
	switch {
	case k.lease == nil, a.epoch != 0 && a.epoch != k.lease.epoch:
		return false
	case a.plain && send: // the router carries it as a call, and so sees it become durable
		return false
	case a.plain && k.host.router.hasSends(k.name): // its caller's earlier sends may be among them
		return false
	}
	return k.lease.enter(a.fromKey)
}

var errCrashed = &dispatch.Error{Code: dispatch.Internal, Outcome: dispatch.Failed, Message: "the handler crashed; its log has the cause"}

// recall returns the answer of a call whose handler must not run.
func (k *key) recall(c *call) (answer gate.Answer, known bool) {
	if c.reminder != 0 {
		i := findReminder(k.reminders, c.reminder)
		return answer, i < 0 || k.reminders[i].Method == ""
	}
	if c.confirm || !c.repeat {
		return answer, c.confirm
	}
	receipt, unknown := k.saved.recall(c.call, c.since)
	switch {
	case receipt != nil:
		answer.Body = bytes.Clone(receipt.Response)
	case unknown:
		answer.Err = &dispatch.Error{Code: dispatch.Unavailable, Kind: string(errNoReceipt), Message: "an earlier attempt may have run, and the key has no record of its result"}
	}
	return answer, receipt != nil || unknown
}

const errNoReceipt = dispatch.Kind("cluster.NoReceipt")

// runTask runs a timer, or what follows a task or a watch, as a turn.
func (k *key) runTask(ctx context.Context, f func(context.Context) error) error {
	err := f(&turn{Context: ctx, key: k, holdsKey: true})
	if !k.over && (err == nil || err == actor.Done) { //nolint:errorlint // Anything more is a crash.
		k.endTurn(nil, gate.Answer{})
	}
	return err
}

// submit gives the node a turn's result. A key whose record gets no credit waits for its
// commit, so that the uncommitted bytes stay bounded.
func (k *key) submit(c *change, outputs []output) {
	in := k.lease.node.inbox
	var settled chan struct{}
	if c != nil {
		credit, ok := in.borrow(c.record.size())
		if !ok {
			settled = make(chan struct{})
		}
		c.row, c.credit, c.settled = k.row, credit, settled
		c.added = missingReminders(c.record.Reminders, k.saved.Reminders)
		c.removed = missingReminders(k.saved.Reminders, c.record.Reminders)
		k.saved, k.reminders = c.record, c.record.Reminders
	}
	s := submission{lease: k.lease, key: k.name, change: c, outputs: outputs}
	if !in.put(request{submission: s}, k.stopped) {
		k.end()
	}
	if settled != nil {
		select {
		case <-settled:
		case <-k.stopped:
		}
	}
}
