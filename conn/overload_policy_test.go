package conn

import (
	"context"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBudgetLeavesEachConnectionItsAllowance(t *testing.T) {
	b := newBudget(4 * budgetUnit)
	greedy, quiet := account{budget: b}, account{budget: b}
	assert.False(t, greedy.lease(allowance+4*budgetUnit+1))
	assert.Empty(t, b.tokens, "a refusal takes nothing")
	assert.True(t, greedy.lease(allowance+4*budgetUnit))

	assert.True(t, quiet.lease(allowance))
	assert.False(t, quiet.lease(1))
	greedy.used -= budgetUnit
	greedy.balance()
	assert.True(t, quiet.lease(budgetUnit))
}

func TestBudgetReportsAShortfallUntilThereIsRoom(t *testing.T) {
	b := newBudget(4 * budgetUnit)
	first, second := account{budget: b}, account{budget: b}
	require.True(t, first.lease(allowance+3*budgetUnit))
	second.used = allowance + 3*budgetUnit
	assert.Equal(t, 2*budgetUnit, second.balance())
	assert.False(t, second.lease(1))

	first.used = 0
	assert.Zero(t, first.balance())
	assert.Zero(t, second.balance())
	assert.Len(t, b.tokens, 3)
}

func TestBudgetGatherHoldsAllOrNothing(t *testing.T) {
	b := newBudget(4 * budgetUnit)
	require.True(t, b.gather(t.Context(), 2))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 100 {
		require.False(t, b.gather(ended, 3))
		require.Len(t, b.tokens, 2)
	}
	assert.True(t, b.gather(t.Context(), 2))
}

func TestBudgetIsNeverExceededAndComesBackWhole(t *testing.T) {
	const size = 64 * budgetUnit
	random := rand.New(rand.NewPCG(1, 2))
	b := newBudget(size)
	accounts := []account{{budget: b}, {budget: b}, {budget: b}}
	refusals := 0
	for range 5000 {
		a := &accounts[random.IntN(len(accounts))]
		if random.IntN(4) == 0 {
			a.used = random.IntN(a.used + 1)
		} else if !a.lease(random.IntN(size / 4)) {
			refusals++
		}
		require.Zero(t, a.balance())
		charged, held := 0, 0
		for _, a := range accounts {
			charged, held = charged+max(a.used-allowance, 0), held+a.held
		}
		require.LessOrEqual(t, charged, size)
		require.Len(t, b.tokens, held)
	}
	assert.Positive(t, refusals)
	for _, a := range accounts {
		a.used = 0
		a.balance()
	}
	assert.Empty(t, b.tokens)
}

func TestRedactHidesEveryPartOfAToken(t *testing.T) {
	const token = "Bearer s3cr3t-0123456789\tabcdefghij"
	for message, want := range map[string]string{
		"it has expired":                "it has expired",
		"bad " + token + "; ask again":  "bad [token]; ask again",
		"unknown key=" + token[7:20]:    "unknown key=[token]",
		"parse " + strconv.Quote(token): `parse "[token]\t[token]"`,
	} {
		assert.Equal(t, want, redact(message, token))
	}
	assert.Equal(t, "bad [token]", redact("bad xyz", "xyz"))
	assert.Equal(t, "no token", redact("no token", ""))
}
