package cluster

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/gate"
)

// This file holds the end of a turn: what it saves, and what it undoes.

// turn is the context of a handler or a timer. By it Remind, Delete and calls to other
// keys know their key.
type turn struct {
	context.Context
	key      *key
	holdsKey bool  // the key takes no call until this code returns
	chain    chain // of the call in hand
}

type turnKey struct{}

func (t *turn) Value(key any) any {
	if key == (turnKey{}) {
		return t
	}
	return t.Context.Value(key)
}

// endTurn saves what the turn changed, or undoes it if the turn failed, and passes its
// outputs to the gate. current is nil after a timer.
func (k *key) endTurn(current *call, answer gate.Answer) {
	state, err := k.state.encode(k.scratch[:0])
	changed := err != nil || k.edited || !bytes.Equal(state, k.encoded)
	k.scratch = state

	var outputs []output
	if current != nil {
		outputs = current.room[:0]
	}
	if changed || current == nil || current.isOpen() {
		outputs = k.collectOutputs(outputs)
	}
	if current != nil && !current.isOpen() {
		outputs = append(outputs, output{call: current, answer: answer})
	}

	var next *change
	failure := answer.Err
	if failure == nil {
		next, failure = k.accept(changed, err, current, outputs)
	}
	if failure != nil {
		outputs = k.undo(changed, current, failure, outputs)
		next = k.draft(nil, nil, outputs)
	}
	if next != nil || len(outputs) > 0 {
		k.submit(next, outputs)
	}

	for _, o := range outputs {
		if o.emit == nil {
			k.answerEarly(o)
			k.closeCall(o.call)
		}
	}
	if current != nil && current.stream {
		k.stopRunning(current) // a drain does not wait for streams
	}
	if k.deleted {
		k.end()
	}
	k.edited = false
}

// answerEarly follows the submission of an answer. The sender of a success will take
// a hand-over as proof of the commit, which holds only if the lease had not closed by now.
func (k *key) answerEarly(o output) {
	if o.call.early && o.answer.Err == nil && !k.over && !chans.IsClosed(k.lease.closed) {
		o.call.held.Finish(gate.Answer{})
	}
}

// accept returns the record after a turn that succeeded, or why it cannot be stored.
func (k *key) accept(changed bool, unencodable error, current *call, outputs []output) (*change, error) {
	if unencodable != nil {
		return nil, k.unstorable(unencodable)
	}
	state := k.encoded
	if changed {
		state = bytes.Clone(k.scratch)
	}
	var toSave []byte
	if changed || k.unsaved && slices.ContainsFunc(outputs, output.mayRevealState) {
		if err := k.state.checkSize(state); err != nil {
			return nil, k.unstorable(err)
		}
		toSave = state
	}
	next := k.draft(toSave, current, outputs)
	if next != nil && next.record.size() > maxRecord {
		return nil, dispatch.Errorf(dispatch.TooLarge, dispatch.Failed,
			"the record of %q would take %d bytes, over the limit of 1 MiB; spread the state over more keys", k.name, next.record.size())
	}
	k.encoded, k.unsaved = state, k.unsaved && toSave == nil
	return next, nil
}

func (k *key) unstorable(why error) error {
	return dispatch.Errorf(dispatch.Internal, dispatch.Failed, "the state of %q cannot be stored: %v", k.name, why)
}

// undo restores the state, and returns the outputs of the failed turn. Other calls may
// have been told of changes that now never happen, so they end as Unknown.
func (k *key) undo(changed bool, current *call, failure error, outputs []output) []output {
	if changed {
		k.reminders, k.deleted = k.saved.Reminders, false
		if err := k.state.decode(k.encoded); err != nil {
			k.in.Log().Error().Err(err).Msg("cannot restore the state")
			k.end()
		}
	}
	outputs = slices.DeleteFunc(outputs, func(o output) bool { return o.call == current })
	for i := 0; changed && i < len(outputs); i++ {
		outputs[i] = output{call: outputs[i].call, answer: gate.Answer{Err: dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown,
			"the key answered during a turn that failed, and whose changes were undone")}}
	}
	if current == nil {
		k.in.Log().Error().Err(failure).Msg("undid the changes of a timer or a task")
		return outputs
	}
	return append(outputs, output{call: current, answer: gate.Answer{Err: failure}})
}

// draft returns the key's next record, or nil if that is the saved one. state is nil
// unless it is to be saved.
func (k *key) draft(state []byte, current *call, outputs []output) *change {
	next := k.saved
	next.Reminders = k.reminders
	differs := state != nil
	switch {
	case k.deleted:
		next.State = nil
	case state != nil:
		next.State = state
	}

	now := func() moment { return moment{k.lease.epoch, k.host.clock()} }
	// The answer of an open call may follow changes in any turn, so its receipt comes first.
	// An Idempotent send has none until it is answered, since it may run again until then.
	if current != nil && current.isOpen() && current.once && current.call.Caller != "" {
		next.addReceipt(receipt{Call: current.call, Written: now()})
		differs = true
	}
	for _, o := range outputs {
		switch c := o.call; {
		case o.emit != nil:
		case c.reminder != 0 && findReminder(next.Reminders, c.reminder) >= 0:
			next.Reminders = afterFiring(next.Reminders, c.reminder, o.answer.Err == nil)
			differs = true
		case c.call.Caller != "" && o.answer.Err == nil: // even with no change, since a timer or a task may make it
			next.addReceipt(receipt{Call: c.call, Written: now(), Answered: true, Response: bytes.Clone(o.answer.Body)})
			differs = true
		}
	}
	if !differs {
		return nil
	}

	if state != nil {
		next.Version = k.host.version
	}
	if len(next.Receipts) > 0 {
		next.expireReceipts(k.host.clock())
	}
	if len(next.State) == 0 && len(next.Receipts) > 0 { // nothing else would ever remove the record
		next.Reminders = append(withoutReminder(next.Reminders, ""), newReminder("", time.Now().Add(receiptLife)))
	}
	return &change{record: next}
}
