package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
)

func Example() {
	main()
	// Output:
	// paid: shop 70, farm 30, unsettled 0
	// refused: 430 cents short
	// restarted: shop 50, farm 30, unsettled 1
	// resumed: shop 50, farm 50, unsettled 0
}

func TestMoneyIsConservedAcrossCrashesAndARestart(t *testing.T) {
	ctx, names := t.Context(), []string{"a", "b", "c", "d"}
	dir, err := os.OpenRoot(t.TempDir())
	require.NoError(t, err)
	defer dir.Close()
	run := func(spec dispatch.Spec, use func(bank dispatch.Target)) {
		sys := actor.NewSystem(actor.Config{Logger: new(zerolog.Nop())})
		defer func() { require.NoError(t, sys.Stop(ctx)) }()
		bank, err := startAccounts(sys, spec, dir)
		require.NoError(t, err)
		use(conntest.Remote(t, sys, bank))
	}
	audit := func(bank dispatch.Target) (cents, unsettled int) {
		for _, name := range names {
			s, err := Inspect.Call(ctx, dispatch.Key(bank, name), struct{}{})
			require.NoError(t, err)
			assert.GreaterOrEqual(t, s.Cents, 0)
			cents, unsettled = cents+s.Cents, unsettled+len(s.Unsettled)
		}
		return cents, unsettled
	}

	run(dispatch.Spec{}, func(bank dispatch.Target) {
		for _, name := range names {
			_, err := Credit.Call(ctx, dispatch.Key(bank, name), Transfer{ID: "opening", Cents: 1000})
			require.NoError(t, err)
		}
		assert.Error(t, transfer(ctx, bank, Transfer{"theft", "a", "b", -5}))
		assert.Error(t, transfer(ctx, bank, Transfer{"escape", "a", "../b", 5}))
	})

	var steps atomic.Int64
	crashing := func(ctx context.Context, _ dispatch.Info, next func(context.Context) error) error {
		switch steps.Add(1) % 17 {
		case 0:
			panic("before the step")
		case 8:
			defer panic("after the step")
		}
		return next(ctx)
	}
	run(dispatch.Spec{Handlers: 2, Interceptors: []dispatch.Interceptor{crashing}}, func(bank dispatch.Target) {
		var tellers sync.WaitGroup
		for teller := range uint64(8) {
			tellers.Go(func() {
				dice := rand.New(rand.NewPCG(1, teller))
				for i := range 25 {
					err := transfer(ctx, bank, Transfer{fmt.Sprint(teller, "-", i), names[dice.IntN(4)], names[dice.IntN(4)], 1 + dice.IntN(100)})
					if err != nil && !errors.Is(err, Overdrawn{}) {
						assert.ErrorIs(t, err, dispatch.Internal)
					}
				}
			})
		}
		tellers.Wait()
	})

	run(dispatch.Spec{}, func(bank dispatch.Target) {
		cents, _ := audit(bank)
		require.Less(t, cents, 4000, "some crashes fell between a debit and its credit")
		require.NoError(t, resume(ctx, bank, dir))
		cents, unsettled := audit(bank)
		assert.Equal(t, 4000, cents)
		assert.Zero(t, unsettled)
	})
}
