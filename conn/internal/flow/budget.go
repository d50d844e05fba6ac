// Package flow limits what is in flight: by a client's [Window] for each service,
// and by a server's [Budget] of bytes. Both are pure: they have no
// goroutine and read no clock.
package flow

import "slices"

// A party may take more only while it holds at most so many times what would be left
// free. This is the dynamic threshold of shared-memory switches: a lone party gets
// most of the budget, and some is always left for the next.
const (
	pairFactor   = 2  // for one caller at one service
	partyFactor  = 4  // for one caller, and for one service
	modestFactor = 16 // in place of partyFactor, for a pair that holds little
	modestShare  = 256
	// A service that holds under a progressShare of the budget may overdraw it, so
	// that what it waits for cannot be held by the very work that waits behind.
	progressShare = 16
)

// Purpose keeps the requests that wait from taking the room that they need to run.
type Purpose uint8

const (
	Requests Purpose = iota // as they arrived, and the unread items of streams
	Replies                 // decoded requests, expected replies and unwritten frames
	Items                   // decoded items, whose holders may be waiting for room to reply
)

// Use is what bytes are held for.
type Use struct {
	Service string
	Purpose Purpose
}

// Account is the bytes of one connection. The Budget owns it.
type Account struct {
	caller string
	held   map[Use]int
	calls  map[method]int // of held, what running calls have reserved
	closed bool
}

// NewAccount returns an empty account. Those of one caller share that caller's part.
func NewAccount(caller string) *Account { return &Account{caller: caller} }

// Waiter is a lease that waits for room. The Budget owns it.
type Waiter struct {
	Account *Account
	Use     Use
	Bytes   int
	// Method is set if the lease is for a call that is about to run. Finish must follow.
	Method string
	// Reply is the part of Bytes that is an estimate. Finish revises both.
	Reply int
	// Granted is called once, when the account holds the bytes.
	Granted func()
	// Dropped is called in its place if the account is closed first.
	Dropped func()

	granted, withdrawn bool
}

type pair struct {
	caller string
	use    Use
}

// method is one of a service's. With no name, it stands for all of them.
type method struct {
	use  Use
	name string
}

// Budget shares a server's bytes among callers and services.
type Budget struct {
	limit, used int
	pairs       map[pair]int
	callers     map[pair]int // the use has only its purpose
	services    map[Use]int
	purposes    [Items + 1]int
	calls       map[method]int    // what running calls have reserved
	waiting     map[Use][]*Waiter // oldest first
	full        map[Use]bool      // a waiter lacks room in the service's part, not in its caller's
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget {
	return &Budget{
		limit: limit, pairs: map[pair]int{}, callers: map[pair]int{}, services: map[Use]int{},
		calls: map[method]int{}, waiting: map[Use][]*Waiter{}, full: map[Use]bool{},
	}
}

// Used returns the bytes that all accounts hold.
func (b *Budget) Used() int { return b.used }

// Free returns the bytes that are left, which is negative after an overdraft.
func (b *Budget) Free() int { return b.limit - b.used }

// Take leases n bytes if there is room. Only a modest lease passes those that wait.
func (b *Budget) Take(a *Account, use Use, n int) bool {
	callerFits, serviceFits := b.fits(a, use, n)
	if a.closed || !callerFits || !serviceFits || b.full[use] && !b.modest(a, use, n) {
		return false
	}
	b.add(a, use, n)
	return true
}

// Force counts n bytes that exist already, whether there is room or not.
func (b *Budget) Force(a *Account, use Use, n int) {
	if !a.closed {
		b.add(a, use, n)
	}
}

// Give takes back n bytes.
func (b *Budget) Give(a *Account, use Use, n int) {
	if !a.closed {
		b.add(a, use, -n)
		b.serve()
	}
}

// Wait grants a lease as soon as there is room, in turn within its service.
func (b *Budget) Wait(w *Waiter) {
	b.waiting[w.Use] = append(b.waiting[w.Use], w)
	b.serveQueue(w.Use)
}

// Withdraw ends a wait, and takes back its bytes if they were granted meanwhile.
func (b *Budget) Withdraw(w *Waiter) {
	w.withdrawn = true
	if w.granted {
		b.addCall(w.Account, method{w.Use, w.Method}, -w.Bytes)
		b.Give(w.Account, w.Use, w.Bytes)
	} else {
		b.serveQueue(w.Use)
	}
}

// Finish notes the end of a call that was granted n bytes, which its account still holds.
// Unless nextReply is 0, the method's calls that wait now expect that much.
func (b *Budget) Finish(a *Account, use Use, name string, n, nextReply int) {
	b.addCall(a, method{use, name}, -n)
	for _, w := range b.waiting[use] {
		if nextReply > 0 && w.Reply > 0 && w.Method == name {
			w.Bytes += nextReply - w.Reply
			w.Reply = nextReply
		}
	}
	b.serveQueue(use)
}

// Close takes back all that an account holds, and ignores it from now on.
func (b *Budget) Close(a *Account) {
	for use, n := range a.held {
		b.add(a, use, -n)
	}
	for m, n := range a.calls {
		b.addCall(a, m, -n)
	}
	a.closed = true
	b.serve()
}

func (b *Budget) modest(a *Account, use Use, n int) bool {
	return b.pairs[pair{a.caller, use}]+n <= b.limit/modestShare
}

// fits reports whether n more bytes are within the caller's part, and the service's.
func (b *Budget) fits(a *Account, use Use, n int) (caller, service bool) {
	left, factor := b.Free()-n, partyFactor
	if left < 0 {
		return true, false
	}
	if b.modest(a, use, n) {
		factor = modestFactor
	}
	caller = b.pairs[pair{a.caller, use}]/pairFactor <= left && b.callers[pair{a.caller, Use{Purpose: use.Purpose}}]/factor <= left
	return caller, b.services[use]/factor <= left
}

func (b *Budget) add(a *Account, use Use, n int) {
	if a.held == nil {
		a.held = make(map[Use]int)
	}
	b.used += n
	b.purposes[use.Purpose] += n
	addTo(a.held, use, n)
	addTo(b.pairs, pair{a.caller, use}, n)
	addTo(b.callers, pair{a.caller, Use{Purpose: use.Purpose}}, n)
	addTo(b.services, use, n)
	if len(a.held) == 0 {
		a.held = nil
	}
}

func (b *Budget) addCall(a *Account, m method, n int) {
	if m.name == "" || a.closed {
		return
	}
	if a.calls == nil {
		a.calls = make(map[method]int)
	}
	addTo(a.calls, m, n)
	addTo(b.calls, m, n)
	addTo(b.calls, method{use: m.use}, n)
	if len(a.calls) == 0 {
		a.calls = nil
	}
}

// mayPass reports whether w is held up only by running calls of its service's other
// methods. Those may be long polls, or may be waiting for w, so it gets a small part
// beside them, and leaves as much free.
func (b *Budget) mayPass(w *Waiter) bool {
	others := b.calls[method{use: w.Use}]
	if w.Method != "" {
		others -= b.calls[method{w.Use, w.Method}]
	}
	own := b.services[w.Use] - others
	return others > 0 && own <= b.limit/progressShare && own+w.Bytes <= b.Free()-w.Bytes
}

// mayOverdraw reports whether a use that holds little may take more than is free. Once
// the budget is overdrawn, that is only for a purpose that holds little in all. Otherwise
// the requests that have overdrawn it could never run.
func (b *Budget) mayOverdraw(use Use) bool {
	little := b.limit / progressShare
	if b.Free() > 0 {
		return b.services[use] <= little
	}
	return use.Purpose != Requests && b.purposes[use.Purpose] <= little
}

func addTo[K comparable](sums map[K]int, key K, n int) {
	sums[key] += n
	if sums[key] == 0 {
		delete(sums, key)
	}
}

func (b *Budget) serve() {
	for use := range b.waiting {
		b.serveQueue(use)
	}
}

func (b *Budget) grant(w *Waiter) {
	b.add(w.Account, w.Use, w.Bytes)
	b.addCall(w.Account, method{w.Use, w.Method}, w.Bytes)
	w.granted = true
	w.Granted()
}

// serveQueue grants what it can. A waiter whose own caller holds too much is passed
// over; one that lacks room in the service's part holds up those behind it, unless
// they may pass.
func (b *Budget) serveQueue(use Use) {
	var passed *Account
	var refused *Waiter // spares those like it the look-ups
	full := false
	queue := slices.DeleteFunc(b.waiting[use], func(w *Waiter) bool {
		heldUp := full || w.Account == passed
		switch {
		case w.withdrawn:
			return true
		case w.Account.closed:
			w.Dropped()
			return true
		case heldUp && w.Method == refused.Method && w.Bytes >= refused.Bytes:
			return false
		case b.mayPass(w):
			b.grant(w)
			return true
		case heldUp:
			refused = w
			return false
		}
		callerFits, serviceFits := b.fits(w.Account, use, w.Bytes)
		switch {
		case callerFits && serviceFits, b.mayOverdraw(use):
			b.grant(w)
		case callerFits:
			full, refused = true, w
		default:
			passed, refused = w.Account, w
		}
		return w.granted
	})
	b.waiting[use], b.full[use] = queue, full
	if len(queue) == 0 {
		delete(b.waiting, use)
		delete(b.full, use)
	}
}
