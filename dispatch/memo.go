package dispatch

import (
	"bytes"
	"time"

	"github.com/stagecoach/stagecoach/codec"
)

const (
	memoLife     = 2 * time.Minute
	memoOverhead = 256 // bytes for each entry
)

// memo is the retry cache of AtMostOnce methods. It has no goroutine and reads no
// clock. Calls in progress are bounded by the server's budget, and results by limit.
type memo struct {
	limit   int
	bytes   int
	entries map[memoKey]*memoEntry
	oldest  []*memoEntry // the finished ones, in order
}

type memoKey struct {
	flowKey
	endpoint *Endpoint
	id       uint64
}

type memoEntry struct {
	key     memoKey
	first   *Job // nil once it has finished
	waiting Jobs // repeats that came meanwhile
	body    []byte
	err     *Error
	at      time.Duration
	attempt uint32 // of first
}

// yieldsTo reports whether j may run in the place of an attempt that did not. If
// another attempt was made in between, it could still arrive once e is forgotten.
func (e *memoEntry) yieldsTo(j *Job) bool {
	return j.flags&codec.Replay == 0 || j.attempt == e.attempt+1
}

func (e *memoEntry) size() int {
	n := memoOverhead + len(e.body) + len(e.key.client) + len(e.key.identity)
	if e.err != nil {
		n += len(e.err.Message) + len(e.err.Detail)
	}
	return n
}

func remembered(j *Job) bool {
	return j.endpoint.sig.AtMostOnce && j.kind == codec.Call && j.local == nil
}

func keyOf(j *Job) memoKey {
	return memoKey{flowKey{j.origin.peer.Identity, j.origin.client}, j.endpoint, j.id}
}

// admit says what to do with j: run it, answer it with a result, or neither, if
// it now waits for its first attempt.
func (m *memo) admit(j *Job) (run bool, answer *memoEntry) {
	key := keyOf(j)
	e := m.entries[key]
	notRun := e != nil && e.err != nil && (e.err.Outcome == NotRun || j.origin.Refusal != nil && j.origin.Refusal(e.err.Fault()))
	switch {
	case e == nil && j.flags&codec.Replay != 0, notRun && !e.yieldsTo(j):
		return false, &memoEntry{err: Errorf(Unavailable, Unknown,
			"an earlier attempt at %v may have run, and this service has no record of it", j.endpoint.sig)}
	case e == nil || notRun:
		if m.entries == nil {
			m.entries = make(map[memoKey]*memoEntry)
		}
		m.entries[key] = &memoEntry{key: key, first: j, attempt: j.attempt}
		return true, nil
	case e.first != nil:
		e.waiting.Push(j)
		return false, nil
	default:
		return false, e
	}
}

// record keeps j's result if j was a first attempt, and returns its entry.
func (m *memo) record(j *Job, body []byte, err *Error, now time.Duration) *memoEntry {
	e := m.entries[keyOf(j)]
	if e == nil || e.first != j {
		return nil
	}
	e.first, e.body, e.err, e.at = nil, body, err, now
	if e.size() > m.limit { // it would push out all others, and then itself
		delete(m.entries, e.key)
		return e
	}
	e.body = bytes.Clone(body)
	m.oldest = append(m.oldest, e)
	m.bytes += e.size()
	m.expire(now)
	return e
}

func (m *memo) expire(now time.Duration) {
	for len(m.oldest) > 0 && (m.bytes > m.limit || now-m.oldest[0].at >= memoLife) {
		e := m.oldest[0]
		m.oldest[0], m.oldest = nil, m.oldest[1:]
		if m.bytes -= e.size(); m.entries[e.key] == e {
			delete(m.entries, e.key)
		}
	}
	if len(m.entries) == 0 {
		m.entries, m.oldest = nil, nil
	}
}
