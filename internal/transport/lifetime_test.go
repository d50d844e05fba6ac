package transport

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func begin(timeout time.Duration) *Lifetime {
	l := new(Lifetime)
	l.Begin(context.WithValue(context.Background(), valueKey{}, "value"), time.Now().Add(timeout))
	return l
}

type valueKey struct{}

func childOf(l *Lifetime) context.Context {
	child, cancel := context.WithCancel(l.Context())
	context.AfterFunc(child, cancel)
	return child
}

func TestALifetimeExpiresOnlyWhenItIsLookedAtOrWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		looked, watched := begin(time.Second), begin(time.Second)
		lookedChild, watchedChild := childOf(looked), childOf(watched)
		watched.WatchDeadline()
		assert.False(t, looked.Expired(time.Now()))

		start := time.Now()
		<-watchedChild.Done()
		assert.Equal(t, time.Second, time.Since(start))
		assert.NoError(t, lookedChild.Err())
		assert.True(t, looked.Expired(time.Now()))
		for _, ctx := range []context.Context{looked.Context(), lookedChild, watched.Context(), watchedChild} {
			assert.Equal(t, context.DeadlineExceeded, ctx.Err())
			assert.Equal(t, context.DeadlineExceeded, context.Cause(ctx))
		}
	})
}

func TestTheFirstEndOfALifetimeCounts(t *testing.T) {
	l := begin(time.Hour)
	child, cause := childOf(l), errors.New("bored")
	l.Cancel(cause)
	l.Expire()
	l.End()
	assert.Equal(t, context.Canceled, child.Err())
	assert.Equal(t, cause, context.Cause(child))
}

func TestAContextEndsWithItsLifetimeWheneverItIsAskedFor(t *testing.T) {
	for round := range 1000 {
		l, asked := begin(time.Hour), make(chan context.Context)
		for range 3 {
			go func() { asked <- l.Context() }()
		}
		var early []context.Context
		if round%2 == 0 {
			early = append(early, <-asked)
		}
		l.End()
		for len(early) < 3 {
			early = append(early, <-asked)
		}
		for _, ctx := range append(early, l.Context()) {
			require.Equal(t, context.Canceled, ctx.Err())
			require.Equal(t, "value", ctx.Value(valueKey{}))
		}
	}
}

func TestALifetimeThatNobodyAsksMakesNoContext(t *testing.T) {
	var l Lifetime
	assert.Equal(t, 1.0, testing.AllocsPerRun(100, func() {
		l.Begin(context.Background(), time.Now())
		l.End()
	}))
}
