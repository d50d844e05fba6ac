package retry

import "github.com/stagecoach/stagecoach/internal/chans"

const (
	reserve = 100 // retries that need no success
	price   = 10  // successes that pay for one retry
)

// Budget keeps retries of refused calls to a tenth of the successes, after a reserve
// of 100, so that they cannot multiply an overload. It is safe for any goroutine.
type Budget struct {
	debt chan struct{} // one token for each success that is still owed
}

// NewBudget returns a full budget.
func NewBudget() Budget { return Budget{debt: make(chan struct{}, reserve*price)} }

// Earn records a success. It takes no lock while the budget is full.
func (b Budget) Earn() { chans.Poll(b.debt) }

// Spend pays for one retry, and reports whether the budget allowed it.
func (b Budget) Spend() bool {
	for owed := range price {
		if paid := chans.Offer(b.debt, struct{}{}); !paid {
			for range owed {
				b.Earn()
			}
			return false
		}
	}
	return true
}
