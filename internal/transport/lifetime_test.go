package transport

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func begin(timeout time.Duration) (*Lifetime, context.Context) {
	l := new(Lifetime)
	l.Begin(context.Background(), time.Now().Add(timeout), make(chan struct{}))
	child, cancel := context.WithCancel(l.Context)
	context.AfterFunc(child, cancel)
	return l, child
}

func TestALifetimeExpiresOnlyWhenItIsLookedAtOrWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		looked, lookedChild := begin(time.Second)
		watched, watchedChild := begin(time.Second)
		watched.WatchDeadline()
		assert.False(t, looked.Over(time.Now()))

		start := time.Now()
		<-watchedChild.Done()
		assert.Equal(t, time.Second, time.Since(start))
		assert.NoError(t, lookedChild.Err())
		assert.True(t, looked.Over(time.Now()))
		for _, ctx := range []context.Context{looked.Context, lookedChild, watched.Context, watchedChild} {
			assert.Equal(t, context.DeadlineExceeded, ctx.Err())
			assert.Equal(t, context.DeadlineExceeded, context.Cause(ctx))
		}
	})
}

func TestTheFirstEndOfALifetimeCounts(t *testing.T) {
	l, child := begin(time.Hour)
	cause := errors.New("bored")
	l.CancelWith(cause)
	l.Expire()
	assert.Equal(t, context.Canceled, child.Err())
	assert.Equal(t, cause, context.Cause(child))
}
