package actor

import (
	"container/heap"
	"time"
)

// alarm is a function that is due to run on the supervisor loop.
type alarm struct {
	due   time.Duration // since the clock's epoch
	slot  **alarm       // where its owner keeps it
	run   func()
	index int // in the heap
}

// alarmClock runs all of a tree's alarms from one timer. Every start and every stop
// sets an alarm, and few ring, so a timer for each would cost more than the rest.
// Only the supervisor loop touches it.
type alarmClock struct {
	epoch   time.Time
	alarms  alarmHeap
	timer   *time.Timer
	firesAt time.Duration // 0 while the timer is not running
}

func newAlarmClock(loop *supervisorLoop) alarmClock {
	timer := time.AfterFunc(time.Hour, func() { loop.do(func(t *tree) { t.clock.ring() }) })
	timer.Stop()
	return alarmClock{epoch: time.Now(), timer: timer}
}

// set runs f after d, unless the slot is cleared or set again.
func (c *alarmClock) set(slot **alarm, d time.Duration, f func()) {
	const longest = 100 * 365 * 24 * time.Hour // keeps the sum from overflowing
	c.clear(slot)
	now := time.Since(c.epoch)
	*slot = &alarm{due: now + min(d, longest), slot: slot, run: f}
	heap.Push(&c.alarms, *slot)
	c.schedule(now)
}

func (c *alarmClock) clear(slot **alarm) {
	if *slot != nil {
		heap.Remove(&c.alarms, (*slot).index)
		*slot = nil
	}
}

// schedule moves the timer only to an earlier time. If it fires early, it is set again.
func (c *alarmClock) schedule(now time.Duration) {
	if len(c.alarms) == 0 {
		c.alarms = nil
		return
	}
	if first := c.alarms[0].due; c.firesAt == 0 || first < c.firesAt {
		c.firesAt = first
		c.timer.Reset(first - now)
	}
}

// ring runs the alarms that are due. If there are many, it lets requests in between.
func (c *alarmClock) ring() {
	const mostAtOnce = 64
	now := time.Since(c.epoch)
	for range mostAtOnce {
		if len(c.alarms) == 0 || c.alarms[0].due > now {
			break
		}
		first := c.alarms[0]
		c.clear(first.slot)
		first.run()
	}
	c.firesAt = 0
	c.schedule(now)
}

// alarmHeap implements heap.Interface, with the earliest first.
type alarmHeap []*alarm

func (h *alarmHeap) Len() int           { return len(*h) }
func (h *alarmHeap) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }

func (h *alarmHeap) Swap(i, j int) {
	all := *h
	all[i], all[j] = all[j], all[i]
	all[i].index, all[j].index = i, j
}

func (h *alarmHeap) Push(x any) {
	a := x.(*alarm)
	a.index = len(*h)
	*h = append(*h, a)
}

func (h *alarmHeap) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return a
}
