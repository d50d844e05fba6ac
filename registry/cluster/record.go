package cluster

import (
	"slices"
	"time"
)

const (
	maxRecord       = 1 << 20
	maxReminders    = 64
	maxReceiptBytes = 16 << 10
	receiptLife     = 2 * time.Minute
)

// record is all that is stored for one key. Its slices are shared between a key's
// actor and its node, so they are replaced and never changed.
type record struct {
	Version int `cbor:"version,omitempty"`
	// State is empty until the key's first change, and after Delete.
	State     []byte     `cbor:"state,omitempty"`
	Reminders []reminder `cbor:"reminders,omitempty"`
	Receipts  []receipt  `cbor:"receipts,omitempty"` // oldest first
	// Dropped is when the newest receipt was written that went unacknowledged.
	Dropped moment `cbor:"dropped,omitzero"`
}

func (r *record) empty() bool { return len(r.State)+len(r.Reminders)+len(r.Receipts) == 0 }

// size is about that of the encoding.
func (r *record) size() int {
	size := len(r.State) + receiptBytes(r.Receipts)
	for _, reminder := range r.Reminders {
		size += reminder.size()
	}
	return size
}

// reminder is a call that a key has scheduled to itself.
type reminder struct {
	// ID is random, and new whenever the reminder is replaced or postponed.
	ID   uint64 `cbor:"id"`
	Name string `cbor:"name"`
	At   int64  `cbor:"at"` // in microseconds since 1970
	// Method is empty in the reminder that removes a deleted key's receipts.
	Method   string            `cbor:"method,omitempty"`
	Headers  map[string]string `cbor:"headers,omitempty"`
	Request  []byte            `cbor:"request,omitempty"`
	Failures int               `cbor:"failures,omitempty"`
}

func (r reminder) size() int {
	size := 64 + len(r.Name) + len(r.Method) + len(r.Request)
	for name, value := range r.Headers {
		size += len(name) + len(value)
	}
	return size
}

// moment orders events in one shard without comparing the clocks of two machines: an
// epoch has one owner, and Clock is that owner's monotonic clock.
type moment struct {
	Epoch uint64 `cbor:"epoch"`
	Clock int64  `cbor:"clock"` // in nanoseconds, about since 1970
}

func (m moment) after(other moment) bool {
	return m.Epoch > other.Epoch || m.Epoch == other.Epoch && m.Clock > other.Clock
}

func latest(a, b moment) moment {
	if a.after(b) {
		return a
	}
	return b
}

// callID names an AtMostOnce call across its attempts.
type callID struct {
	Caller string `cbor:"caller"`
	Number uint64 `cbor:"number"`
	// Oldest is the caller's lowest number in progress, and so acknowledges those below it.
	Oldest uint64 `cbor:"oldest"`
}

// receipt shows that an AtMostOnce call has changed its key.
type receipt struct {
	Call    callID `cbor:"call"`
	Written moment `cbor:"written"`
	// Answered is false while the answer of a HandleLater function is still to come.
	Answered bool   `cbor:"answered,omitempty"`
	Response []byte `cbor:"response,omitempty"`
}

func (r receipt) size() int { return 96 + len(r.Response) }

func receiptBytes(receipts []receipt) (size int) {
	for _, r := range receipts {
		size += r.size()
	}
	return size
}

// recall decides on the repeat of a call whose first attempt began after since. If
// neither result is set, no attempt has changed the key, and the call may run.
func (r *record) recall(call callID, since moment) (answered *receipt, unknown bool) {
	for i, receipt := range r.Receipts {
		switch {
		case receipt.Call.Caller != call.Caller:
		case receipt.Call.Number == call.Number && receipt.Answered:
			return &r.Receipts[i], false
		case receipt.Call.Number == call.Number, receipt.Call.Oldest > call.Number:
			unknown = true
		}
	}
	return nil, unknown || !since.after(r.Dropped)
}

// addReceipt also removes the receipts that fresh acknowledges or replaces, and
// drops the oldest beyond the limit.
func (r *record) addReceipt(fresh receipt) {
	kept := make([]receipt, 0, len(r.Receipts)+1)
	for _, old := range r.Receipts {
		settled := old.Call.Number < fresh.Call.Oldest || old.Call.Number == fresh.Call.Number
		if old.Call.Caller != fresh.Call.Caller || !settled {
			kept = append(kept, old)
		}
	}
	if fresh.size() > maxReceiptBytes {
		fresh.Answered, fresh.Response = false, nil
	}
	r.Receipts = append(kept, fresh)
	for size := receiptBytes(r.Receipts); size > maxReceiptBytes; {
		size -= r.Receipts[0].size()
		r.dropReceipt()
	}
}

// expireReceipts may be misled by another machine's clock. That only makes a repeat Unknown.
func (r *record) expireReceipts(clock int64) {
	for len(r.Receipts) > 0 && time.Duration(clock-r.Receipts[0].Written.Clock) >= receiptLife {
		r.dropReceipt()
	}
}

func (r *record) dropReceipt() {
	r.Dropped = latest(r.Dropped, r.Receipts[0].Written)
	r.Receipts = r.Receipts[1:]
}

func findReminder(reminders []reminder, id uint64) int {
	return slices.IndexFunc(reminders, func(r reminder) bool { return r.ID == id })
}

// withoutReminder returns a copy of reminders that lacks the one with that name.
func withoutReminder(reminders []reminder, name string) []reminder {
	return slices.DeleteFunc(slices.Clone(reminders), func(r reminder) bool { return r.Name == name })
}

// missingReminders returns those of a that b lacks.
func missingReminders(a, b []reminder) (missing []reminder) {
	for _, r := range a {
		if findReminder(b, r.ID) < 0 {
			missing = append(missing, r)
		}
	}
	return missing
}
