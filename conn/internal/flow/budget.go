// Package flow holds two of the four ideas of flow control: a client's [Window] for
// each service, and a server's [Budget] of bytes. Both are pure: they have no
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
	closed bool
}

// NewAccount returns an empty account. Those of one caller share that caller's part.
func NewAccount(caller string) *Account { return &Account{caller: caller} }

// Waiter is a lease that waits for room. The Budget owns it.
type Waiter struct {
	Account *Account
	Use     Use
	Bytes   int
	// Granted is called once, when the account holds the bytes.
	Granted func()

	granted, withdrawn bool
}

type pair struct {
	caller string
	use    Use
}

// Budget shares a server's bytes among callers and services.
type Budget struct {
	limit, used int
	pairs       map[pair]int
	callers     map[pair]int // the use has only its purpose
	services    map[Use]int
	waiting     map[Use][]*Waiter // oldest first
	full        map[Use]bool      // a waiter lacks room in the service's part, not in its caller's
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget {
	return &Budget{
		limit: limit, pairs: map[pair]int{}, callers: map[pair]int{}, services: map[Use]int{},
		waiting: map[Use][]*Waiter{}, full: map[Use]bool{},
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
		b.Give(w.Account, w.Use, w.Bytes)
	} else {
		b.serveQueue(w.Use)
	}
}

// Close takes back all that an account holds, and ignores it from now on.
func (b *Budget) Close(a *Account) {
	for use, n := range a.held {
		b.add(a, use, -n)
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
	addTo(a.held, use, n)
	addTo(b.pairs, pair{a.caller, use}, n)
	addTo(b.callers, pair{a.caller, Use{Purpose: use.Purpose}}, n)
	addTo(b.services, use, n)
	if len(a.held) == 0 {
		a.held = nil
	}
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

// serveQueue grants what it can. A waiter whose own caller holds too much is passed
// over; one that lacks room in the service's part holds up those behind it.
func (b *Budget) serveQueue(use Use) {
	var passed *Account
	full := false
	queue := slices.DeleteFunc(b.waiting[use], func(w *Waiter) bool {
		switch {
		case w.withdrawn || w.Account.closed:
			return true
		case full || w.Account == passed:
			return false
		}
		callerFits, serviceFits := b.fits(w.Account, use, w.Bytes)
		mayOverdraw := b.services[use] <= b.limit/progressShare && b.Free() > 0
		switch {
		case callerFits && serviceFits, mayOverdraw:
			b.add(w.Account, use, w.Bytes)
			w.granted = true
			w.Granted()
		case callerFits:
			full = true
		default:
			passed = w.Account
		}
		return w.granted
	})
	b.waiting[use], b.full[use] = queue, full
	if len(queue) == 0 {
		delete(b.waiting, use)
		delete(b.full, use)
	}
}
