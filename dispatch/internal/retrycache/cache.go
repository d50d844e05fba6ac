// Package retrycache remembers the results of at-most-once calls, so that a repeat
// gets the first result and never runs twice. It has no goroutine and reads no clock.
package retrycache

import (
	"bytes"
	"time"

	"github.com/stagecoach/stagecoach/codec"
)

const entryOverhead = 256 // bytes

// Cache holds calls of type C. Those in progress are bounded by their server's
// budget, and results by Limit and Life.
type Cache[C comparable] struct {
	Limit int           // in bytes
	Life  time.Duration // of each result

	bytes    int
	entries  map[Key]*entry[C]
	finished []*entry[C] // oldest first
}

// Key names a call through all its attempts.
type Key struct {
	Identity, Client string
	Method           int
	ID               uint64
}

// Attempt is one arrival of a call.
type Attempt struct {
	Number uint32
	Replay bool // an earlier attempt may have run
}

// Result is how an attempt ended.
type Result struct {
	Body   []byte
	Fault  *codec.Fault
	NotRun bool // it did nothing, so the next attempt may run
}

// Verdict says what to do with an attempt.
type Verdict uint8

const (
	Run       Verdict = iota // run it, and Record the result
	Wait                     // the first attempt is running, and its Record returns this one
	Answer                   // give it the result
	Forgotten                // an earlier attempt may have run, and there is no record of it
)

type entry[C comparable] struct {
	key     Key
	attempt uint32
	running bool
	first   C   // while it runs
	waiting []C // repeats that came meanwhile
	result  Result
	at      time.Duration
}

// yieldsTo reports whether a may run in the place of an attempt that did not. If
// another attempt was made in between, it could still arrive once e is forgotten.
func (e *entry[C]) yieldsTo(a Attempt) bool { return !a.Replay || a.Number == e.attempt+1 }

func (e *entry[C]) size() int {
	n := entryOverhead + len(e.result.Body) + len(e.key.Client) + len(e.key.Identity)
	if fault := e.result.Fault; fault != nil {
		n += len(fault.Message) + len(fault.Detail)
	}
	return n
}

// Admit decides on an attempt. The result is for Answer, and must not be changed.
func (c *Cache[C]) Admit(key Key, a Attempt, call C) (Verdict, Result) {
	e := c.entries[key]
	switch {
	case e == nil && a.Replay, e != nil && e.result.NotRun && !e.yieldsTo(a):
		return Forgotten, Result{}
	case e == nil || e.result.NotRun:
		if c.entries == nil {
			c.entries = make(map[Key]*entry[C])
		}
		c.entries[key] = &entry[C]{key: key, attempt: a.Number, running: true, first: call}
		return Run, Result{}
	case e.running:
		e.waiting = append(e.waiting, call)
		return Wait, Result{}
	}
	return Answer, e.result
}

// Record keeps a copy of the result if call was told to Run, and returns the repeats that waited for it.
func (c *Cache[C]) Record(key Key, call C, result Result, now time.Duration) (waiting []C) {
	e := c.entries[key]
	if e == nil || !e.running || e.first != call {
		return nil
	}
	waiting = e.waiting
	*e = entry[C]{key: key, attempt: e.attempt, result: result, at: now}
	if e.size() > c.Limit { // it would push out all others, and then itself
		delete(c.entries, key)
		return waiting
	}
	e.result.Body = bytes.Clone(result.Body)
	c.finished = append(c.finished, e)
	c.bytes += e.size()
	c.Expire(now)
	return waiting
}

// Bytes returns the size of the results that are kept.
func (c *Cache[C]) Bytes() int { return c.bytes }

// Expire forgets the oldest results, while they are too old or too many.
func (c *Cache[C]) Expire(now time.Duration) {
	for len(c.finished) > 0 && (c.bytes > c.Limit || now-c.finished[0].at >= c.Life) {
		e := c.finished[0]
		c.finished[0], c.finished = nil, c.finished[1:]
		c.bytes -= e.size()
		if c.entries[e.key] == e {
			delete(c.entries, e.key)
		}
	}
	if len(c.entries) == 0 {
		c.entries, c.finished = nil, nil
	}
}
