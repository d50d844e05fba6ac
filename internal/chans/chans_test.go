package chans_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/internal/chans"
)

func TestOfferAndPollNeverWait(t *testing.T) {
	c := make(chan int, 1)
	assert.True(t, chans.Offer(c, 1))
	assert.False(t, chans.Offer(c, 2), "full")
	got, ok := chans.Poll(c)
	assert.True(t, ok)
	assert.Equal(t, 1, got)
	_, ok = chans.Poll(c)
	assert.False(t, ok, "empty")
	close(c)
	_, ok = chans.Poll(c)
	assert.False(t, ok, "closed")
}

func TestIsClosed(t *testing.T) {
	c := make(chan struct{})
	assert.False(t, chans.IsClosed(nil))
	assert.False(t, chans.IsClosed(c))
	close(c)
	assert.True(t, chans.IsClosed(c))
}

func TestDrainCountsWhatItDiscards(t *testing.T) {
	c := make(chan int, 3)
	c <- 1
	c <- 2
	assert.Equal(t, 2, chans.Drain(c))
	c <- 3
	close(c)
	assert.Equal(t, 1, chans.Drain(c))
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		began := time.Now()
		assert.True(t, chans.Sleep(ctx, time.Second))
		assert.Equal(t, time.Second, time.Since(began))
		assert.False(t, chans.Sleep(ctx, time.Hour))
		assert.Equal(t, 3*time.Second, time.Since(began))
		assert.False(t, chans.Sleep(ctx, 0))
	})
}
