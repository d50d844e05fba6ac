package faultrun

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

// op is one call, send or stream.
type op struct {
	// Fixed before it starts.
	id           int
	caller       *caller
	target       dispatch.Target
	form         form
	method       dispatch.Method[[]byte, []byte] // of a call or a send
	service, key string
	lane         dispatch.Lane
	conduct      conduct
	severs       bool   // its connection is cut as its handler starts
	passTo       string // the key to which its handler sends, if any
	endsKey      bool   // its handler ends the key
	size, reply  int    // bytes; reply is also the size of a stream's items
	items        int
	pause        time.Duration // of a handler that dawdles
	timeout      time.Duration
	cancelAfter  time.Duration // or negative

	// The ledger's lock guards these.
	runs    []run
	letters int // that say it did not run
	doubts  int // letters that say it may have
	ended   bool
	err     error
}

type form string

const (
	call   form = "call"
	send   form = "send"
	stream form = "stream"
	duplex form = "duplex"
)

// conduct is what the handler does.
type conduct string

const (
	answers conduct = "answers"
	dawdles conduct = "dawdles"
	fails   conduct = "fails"
	panics  conduct = "panics"
	hangs   conduct = "hangs" // until its context ends
)

// run is one start of an op's handler.
type run struct {
	place      int // among all runs
	node, peer string
}

func (o *op) String() string {
	return fmt.Sprintf("op %d (%s of %s by %s to %s %q, %v lane, %d B, %s; runs %v, letters %d, doubts %d, error %v)",
		o.id, o.form, o.method.Signature().Name, o.caller.name, o.service, o.key, o.lane, o.size, o.conduct, o.runs, o.letters, o.doubts, o.err)
}

func (o *op) repeatable() bool {
	return (o.form == call || o.form == send) && o.caller.route != overHTTP && o.method.Signature().Idempotent
}

// A ticket names an op. Its checksum keeps a corrupted one from naming another.
const ticketSize = 8

func (o *op) ticket() []byte {
	id := binary.BigEndian.AppendUint32(nil, uint32(o.id))
	return binary.BigEndian.AppendUint32(id, crc32.ChecksumIEEE(id))
}

var noise = func() []byte {
	b := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// The parts of an op that have a body; a stream's items count up from 0.
const request, response = -1, -2

// body is different for each part of each op. All but an empty one begin with the ticket.
func (o *op) body(part, size int) []byte {
	if size == 0 {
		return nil
	}
	return slices.Concat(o.ticket(), o.filler(part, size))
}

func (o *op) filler(part, size int) []byte { return noise[(o.id*131+part+2)%(1<<16):][:size] }

func (o *op) matches(body []byte, part, size int) bool {
	if size == 0 {
		return len(body) == 0
	}
	rest, ok := bytes.CutPrefix(body, o.ticket())
	return ok && bytes.Equal(rest, o.filler(part, size))
}

// tally counts what the runs have met, to show what they cover.
type tally map[string]int

// ledger is what callers, handlers and the system's observer saw.
type ledger struct {
	mu         sync.Mutex
	ops        []*op
	runs       int
	nameless   int  // dead letters with an empty body
	anyGone    bool // a part has been ended or restarted
	byKey      bool // the proxy routes by key
	owners     map[string]int
	violations []string
	tally      tally
}

func (l *ledger) with(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *ledger) violated(format string, args ...any) { l.with(func() { l.note(format, args...) }) }

func (l *ledger) note(format string, args ...any) {
	l.violations = append(l.violations, fmt.Sprintf(format, args...))
}

// expect holds o to a promise, unless its connection lets corrupted bytes through.
func (l *ledger) expect(kept bool, o *op, otherwise string) {
	signed := o.caller.java != nil && o.caller.java.signed
	if !kept && (o.caller.route != noisy || signed) {
		l.violated("%s: %v", otherwise, o)
	}
}

func (l *ledger) enter(o *op) { l.with(func() { o.id, l.ops = len(l.ops), append(l.ops, o) }) }

func (l *ledger) find(ticket []byte) (o *op) {
	l.with(func() {
		if len(ticket) < ticketSize {
			return
		}
		if id := uint64(binary.BigEndian.Uint32(ticket)); id < uint64(len(l.ops)) && bytes.HasPrefix(ticket, l.ops[id].ticket()) {
			o = l.ops[id]
		}
	})
	return o
}

func (l *ledger) deadLetter(letter dispatch.Letter, cause error) {
	body, encoded := letter.Request.([]byte)
	if p, ok := letter.Request.(*[]byte); ok && !encoded {
		body = *p
	}
	o := l.find(body)
	l.with(func() {
		switch {
		case o == nil && len(body) == 0:
			l.nameless++
		case o == nil:
		case dispatch.OutcomeOf(cause) == dispatch.NotRun:
			o.letters++
		default:
			o.doubts++
			if !l.anyGone && o.caller.route != noisy {
				l.note("it is in doubt, though no server or client has gone (%v): %v", cause, o)
			}
		}
	})
}

func (l *ledger) own(state string, change int) {
	l.with(func() {
		if l.owners[state] += change; l.owners[state] > 1 {
			l.note("%s has two owners", state)
		}
	})
}

// audit runs when all else has ended. gentle says that every close was graceful.
func (l *ledger) audit(gentle, cablesOnly bool) {
	for _, o := range l.ops {
		if o.caller.route == noisy {
			l.tally["corruptible"]++
			continue
		}
		l.tally[fmt.Sprint(o.form, " ", dispatch.OutcomeOf(o.err))]++
		l.tally[fmt.Sprint(o.lane, " lane")]++
		if o.caller.route == passedOn || o.caller.route == overHTTP {
			l.tally[fmt.Sprint(o.caller.route, ", ", dispatch.OutcomeOf(o.err))]++
		}
		l.tally["dead letters"] += o.letters
		l.tally["sends in doubt"] += o.doubts
		l.tally["repeats"] += max(len(o.runs)-1, 0)
		if breach := cmp.Or(l.auditOutcome(o, gentle), l.auditSend(o, gentle)); breach != "" {
			l.note("%s: %v", breach, o)
		}
	}
	for state, n := range l.owners {
		if n != 0 {
			l.note("the clean-up of %s did not run", state)
		}
	}
	l.auditOrder(gentle, cablesOnly)
}

func (l *ledger) auditOutcome(o *op, gentle bool) string {
	_, typed := errors.AsType[*dispatch.Error](o.err)
	switch outcome := dispatch.OutcomeOf(o.err); {
	case !o.ended:
		return "it never ended"
	case o.err != nil && !typed:
		return "its error has no outcome"
	case len(o.runs) > 1 && !o.repeatable():
		return "it ran twice"
	case outcome == dispatch.NotRun && len(o.runs) > 0:
		return "it ran, and is reported as not run"
	case len(o.runs) == 0 && (outcome == dispatch.Failed || outcome == dispatch.Succeeded && o.form != send):
		return "it did not run, and is reported as run"
	case o.err == nil && o.form != send && o.conduct != answers && o.conduct != dawdles:
		return "it succeeded, and its handler did not"
	case errors.Is(o.err, io.EOF):
		return "it failed, and its error matches io.EOF"
	case errors.Is(o.err, errGarbled), errors.Is(o.err, dispatch.Invalid), errors.Is(o.err, errRefusal) && o.conduct != fails:
		return "it has an error that is not its own"
	case gentle && o.err != nil && strings.Contains(o.err.Error(), "was lost"):
		return "it lost a sound connection"
	case gentle && o.caller.route == overHTTP && o.form == call && o.service == pool && outcome == dispatch.Unknown && errors.Is(o.err, dispatch.Unavailable):
		return "a graceful close left it in doubt" // in the other services, an actor that ends may do that
	}
	return ""
}

// auditSend holds each accepted send to being handled once or reported once. Only a
// letter that says it is in doubt may stand beside either.
func (l *ledger) auditSend(o *op, gentle bool) string {
	switch {
	case o.letters+o.doubts > 0 && (o.form != send || dispatch.OutcomeOf(o.err) == dispatch.NotRun):
		return "it was not accepted as a send, and is a dead letter"
	case gentle && o.caller.route == passedOn && errors.Is(o.err, dispatch.Unavailable):
		return "a graceful close refused what a handler passed on"
	case o.form != send || o.err != nil:
	case gentle && (len(o.runs) != 1 || o.letters+o.doubts > 0):
		return "a graceful close did not deliver it once"
	case o.doubts > 1, len(o.runs)+o.letters > 1 && !o.repeatable():
		return "it is accounted for twice"
	case len(o.runs)+o.letters+o.doubts > 0:
	case o.size == 0 && l.nameless > 0:
		l.nameless--
	default:
		return "it vanished"
	}
	return ""
}

// auditOrder checks each caller's ops in each lane of each actor: over one connection, and
// across a client's connections if they all closed gracefully. Accepted sends keep their
// order across broken connections too.
func (l *ledger) auditOrder(gentle, cablesOnly bool) {
	type path struct {
		caller                   *caller
		target                   dispatch.Target
		node, service, key, peer string
		lane                     dispatch.Lane
	}
	type visit struct {
		op    *op
		place int
	}
	latest := map[path]visit{}
	follow := func(p path, o *op, r run) {
		if before, ok := latest[p]; ok && before.place > r.place {
			l.note("%v overtook %v", o, before.op)
		}
		latest[p] = visit{o, r.place}
	}
	for _, o := range l.ops {
		mayMove := o.caller.route == byName && o.form == send && (!l.byKey || o.key == "") // behind those sent straight to its new provider
		if o.caller.route == noisy || o.caller.route == overHTTP || o.service == pool || mayMove {
			continue
		}
		for _, r := range o.runs {
			p := path{o.caller, o.target, r.node, o.service, o.key, r.peer, o.lane}
			if gentle && o.caller.route == direct {
				p.peer = ""
			}
			follow(p, o, r)
			if cablesOnly && o.caller.route == direct && o.form == send && o.err == nil && !o.repeatable() {
				p.peer = "any"
				follow(p, o, r)
			}
		}
	}
}
