package transport

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// link is a sender that always has items, a path and a reader, in steps of a millisecond.
type link struct {
	delay    int // steps, each way
	rate     int // bytes a step
	readRate int // items a step; 0 for no limit
	item     int // bytes
	pool     int

	window   window
	now      int
	room     Credit
	queued   int // items that wait for the path
	progress int // bytes of the first of those that have gone
	unread   int
	items    map[int]int    // by their time of arrival
	credits  map[int]Credit // likewise
}

// run returns the bytes read in each step, on average.
func (l *link) run(steps int) int {
	if l.items == nil {
		l.window, l.room, l.items, l.credits = newWindow(remoteLimits), FirstWindow, map[int]int{}, map[int]Credit{}
	}
	read := 0
	for range steps {
		l.now++
		l.send()
		read += l.read()
	}
	return read * l.item / steps
}

func (l *link) send() {
	for l.room = l.room.plus(l.credits[l.now]); l.room.any(); l.queued++ {
		l.room = l.room.minus(oneItem(l.item))
	}
	l.progress = min(l.progress+l.rate, l.queued*l.item)
	gone := l.progress / l.item
	l.queued, l.progress, l.items[l.now+l.delay] = l.queued-gone, l.progress%l.item, gone
}

func (l *link) read() (items int) {
	l.unread += l.items[l.now]
	for ; l.unread > 0 && (l.readRate == 0 || items < l.readRate); items++ {
		l.unread--
		l.creditIf(l.window.take(l.item))
	}
	if l.unread == 0 {
		l.creditIf(l.window.starve())
	}
	return items
}

func (l *link) creditIf(due bool) {
	if due {
		held, arrival := l.window.growth(), l.now+l.delay
		credit := l.window.credit(time.UnixMilli(int64(l.now)), supply{size: l.pool, free: l.pool - held, held: held})
		l.credits[arrival] = l.credits[arrival].plus(credit)
	}
}

func TestAWindowFillsItsLinkAndIsNotMuchLarger(t *testing.T) {
	for _, delay := range []int{1, 10, 50, 150} {
		for _, rate := range []int{1_000, 12_000, 100_000} {
			for _, item := range []int{100, 64 << 10, 1 << 20} {
				t.Run(fmt.Sprintf("%dms/%dMBps/%dB", 2*delay, rate/1000, item), func(t *testing.T) {
					l := link{delay: delay, rate: rate, item: item, pool: 256 << 20}
					l.run(20 * 2 * delay)
					assert.GreaterOrEqual(t, l.run(max(2000, 20*item/rate)), rate*9/10)
					assert.LessOrEqual(t, l.window.size.Bytes, max(usualWindow, 5*(2*delay*rate+item)))
				})
			}
		}
	}
}

func TestAWindowShrinksWithItsLink(t *testing.T) {
	l := link{delay: 50, rate: 100_000, item: 64 << 10, pool: 128 << 20}
	l.run(3000)
	require.Greater(t, l.window.size.Bytes, 10<<20)
	l.rate = 5_000
	l.run(20_000)
	assert.Equal(t, usualWindow, l.window.size.Bytes)
}

func TestASlowReadersWindowStaysSmall(t *testing.T) {
	l := link{delay: 1, rate: 100_000, readRate: 1, item: 10_000, pool: 128 << 20}
	l.run(10_000)
	assert.Equal(t, Credit{FirstWindow.Items, usualWindow}, l.window.size)
}

func TestAWindowLeavesHalfOfItsPool(t *testing.T) {
	l := link{delay: 50, rate: 1_000_000, item: 64 << 10, pool: 16 << 20}
	l.run(5000)
	assert.InDelta(t, 8<<20, l.window.growth(), 64<<10)
}

func TestAGrantCoversOneItemWithoutAPool(t *testing.T) {
	w, room, item := newWindow(remoteLimits), FirstWindow, oneItem(5<<20)
	for range 3 {
		require.Positive(t, w.overdraft(room.minus(item)))
		room = room.plus(w.grant(item.Bytes)).minus(item)
		require.Zero(t, w.overdraft(room))
		require.True(t, w.take(item.Bytes))
		room = room.plus(w.credit(time.Time{}, supply{}))
		require.Equal(t, FirstWindow, room)
	}
}
