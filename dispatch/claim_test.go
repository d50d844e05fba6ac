package dispatch

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// A claim and a recall must meet within nanoseconds, which takes a handler that does nothing else.
func TestAHandlerStartsTheVeryJobsThatARecallLeavesIt(t *testing.T) {
	for range 2000 {
		b := &batch{claims: make(chan struct{}, batchJobs-1), recalled: make(chan struct{}), started: 1}
		begun, left := make(chan struct{}), make(chan struct{})
		go func() {
			defer close(left)
			close(begun)
			for b.claim() {
				b.started++
			}
		}()
		<-begun
		b.recall()
		<-left
		require.Equal(t, b.finished+1, b.started)
	}
}
