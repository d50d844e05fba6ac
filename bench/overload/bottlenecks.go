package overload

import (
	"context"
	"encoding/binary"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func wait(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// databaseMethods share slots, as callers of database/sql share connections.
func databaseMethods() map[string]method {
	inUse, withdrawn := make(chan struct{}, slots), 0
	return map[string]method{
		work: func(ctx context.Context, _ []byte) ([]byte, error) {
			select {
			case inUse <- struct{}{}:
				defer func() { <-inUse }()
				return nil, wait(ctx, queryTime)
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		},
		resize: func(_ context.Context, request []byte) ([]byte, error) {
			wanted := slots - int(request[0])
			var taken sync.WaitGroup
			for ; withdrawn < wanted; withdrawn++ {
				taken.Go(func() { inUse <- struct{}{} })
			}
			taken.Wait()
			for ; withdrawn > wanted; withdrawn-- {
				<-inUse
			}
			return nil, nil
		},
	}
}

// computeMethods do as much work as takes d on a free processor, and ignore their context.
func computeMethods(d time.Duration) map[string]method {
	const sample = 200_000
	quickest := time.Hour
	for range 20 {
		began := time.Now()
		runtime.KeepAlive(compute(sample))
		quickest = min(quickest, time.Since(began))
	}
	steps := int(sample * d / max(quickest, 1))
	return map[string]method{work: func(context.Context, []byte) ([]byte, error) { return []byte{compute(steps)}, nil }}
}

//go:noinline
func compute(steps int) byte {
	x := uint64(1)
	for range steps {
		x = (x ^ x>>29) * 0xbf58476d1ce4e5b9
	}
	return byte(x)
}

func waitMethods() map[string]method {
	return map[string]method{work: func(ctx context.Context, _ []byte) ([]byte, error) { return nil, wait(ctx, 10*time.Millisecond) }}
}

// pollMethods return when as many calls are running as the request says, or at once if it is empty.
func pollMethods() map[string]method {
	var running atomic.Uint32
	all := make(chan struct{})
	return map[string]method{work: func(ctx context.Context, request []byte) ([]byte, error) {
		if len(request) == 0 {
			return nil, nil
		}
		if running.Add(1) == binary.LittleEndian.Uint32(request) {
			close(all)
		}
		select {
		case <-all:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}}
}
