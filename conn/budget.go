package conn

import "context"

const (
	// budgetUnit is the worth of one token.
	budgetUnit = 16 << 10
	// allowance is what each connection may hold outside the budget, so that a
	// quiet peer gets through when others have filled it.
	allowance = 16 << 10
)

// tokens is a counter of credit that any goroutine may use. It holds those taken.
type tokens chan struct{}

// take takes up to n tokens, and returns how many it got.
func (t tokens) take(n int) (got int) {
	for got < n && offer(t, struct{}{}) {
		got++
	}
	return got
}

func (t tokens) free() int { return cap(t) - len(t) }

func (t tokens) give(n int) {
	for range n {
		<-t
	}
}

// budget is a server's bytes.
type budget struct {
	tokens               // one for each unit in use
	turn   chan struct{} // credit for one waiter to gather tokens, or two could each hold half
}

func newBudget(bytes int) budget {
	return budget{make(chan struct{}, units(bytes)), make(chan struct{}, 1)}
}

func units(bytes int) int { return (max(bytes, 0) + budgetUnit - 1) / budgetUnit }

// backlog is how far one peer may be behind with its replies. It shrinks as the
// budget fills, so that each slow peer takes less than the one before.
func (b budget) backlog() int {
	return max(b.free()/5, cap(b.tokens)/16) * budgetUnit
}

// gather waits for n tokens. If ctx ends first, it holds none.
func (b budget) gather(ctx context.Context, n int) bool {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return false
	}
	for got := range n {
		select {
		case b.tokens <- struct{}{}:
		case <-ctx.Done():
			b.give(got)
			return false
		}
	}
	return true
}

// account is one connection's share of the budget. Its actor owns it.
type account struct {
	budget
	used int // bytes
	held int // tokens
}

// owed is how many more tokens the account needs to hold extra more bytes.
func (a *account) owed(extra int) int { return units(a.used+extra-allowance) - a.held }

// lease charges n bytes if the budget has them.
func (a *account) lease(n int) bool {
	if need := a.owed(n); need > 0 {
		if a.free() < need {
			return false
		}
		if a.held += a.take(need); a.owed(n) > 0 {
			return false // balance gives them back
		}
	}
	a.used += n
	return true
}

// balance matches the tokens to the bytes in use, which may have been charged
// without a lease because they already existed. It returns the shortfall in bytes.
func (a *account) balance() int {
	need := a.owed(0)
	if need < 0 {
		a.give(-need)
		a.held += need
		return 0
	}
	got := a.take(need)
	a.held += got
	return (need - got) * budgetUnit
}
