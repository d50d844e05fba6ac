package limit_test

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/dispatch/internal/limit"
)

const (
	ms   = time.Millisecond
	step = 250 * time.Microsecond
)

// resource is what a handler waits for.
type resource int

const (
	nothing   resource = iota // each call takes its own time
	database                  // slots, given out first come, first served
	processor                 // shared equally
	ownPool                   // a call of the same method, through the queue
)

// load is one client's calls of one method.
type load struct {
	needs   resource
	takes   func(r *rand.Rand, now time.Duration) time.Duration
	timeout time.Duration
	deaf    bool // the handler ignores its deadline
	from    time.Duration
	rate    float64 // a second, at random times
	callers int     // or as many that each call again at once
	shares  *load   // it calls the same method as this one

	method   int
	queue    []*call
	next     time.Duration
	running  int
	answered []time.Duration // when each answer came that was in time
	failed   []time.Duration
	waited   time.Duration // the longest time in the queue
}

type call struct {
	load     *load
	ticket   limit.Call
	arrived  time.Duration
	work     time.Duration
	hasSlot  bool
	finished bool
	outer    *call // the one that waits for it
}

func (c *call) deadline() time.Duration { return c.arrived + c.load.timeout }

// simulation is a pool on a machine with two processors and one database.
type simulation struct {
	loads []*load
	slots func(now time.Duration) int
	fixed int // in place of the limit

	limit     *limit.Limit
	rand      *rand.Rand
	now       time.Duration
	timers    map[time.Duration][]func() // by step
	turn      int
	inUse     int
	forSlot   []*call
	computing []*call
}

func (s *simulation) Count() int   { return 2 }
func (s *simulation) Waiting() int { return max(len(s.computing)-1, 0) } // the dispatcher has one

func (s *simulation) at(when time.Duration, f func()) {
	slot := max((when+step-1)/step, s.now/step+1)
	s.timers[slot] = append(s.timers[slot], f)
}

func (s *simulation) run(seed uint64, until time.Duration) {
	s.rand, s.timers = rand.New(rand.NewPCG(seed, 0)), map[time.Duration][]func(){}
	s.limit = limit.New(len(s.loads), s)
	for i, l := range s.loads {
		l.method, l.next = i, l.from
		if l.shares != nil {
			l.method = l.shares.method
		}
		for range l.callers {
			s.at(l.from, func() { s.arrive(l, nil) })
		}
	}
	s.runUntil(until)
}

func (s *simulation) runUntil(until time.Duration) {
	for ; s.now < until; s.now += step {
		for _, f := range s.timers[s.now/step] {
			f()
		}
		delete(s.timers, s.now/step)
		s.compute()
		for _, l := range s.loads {
			for l.rate > 0 && l.next <= s.now {
				l.next += time.Duration(s.rand.ExpFloat64() / l.rate * float64(time.Second))
				s.arrive(l, nil)
			}
		}
		s.dispatch()
		s.giveSlots()
	}
}

func (s *simulation) arrive(l *load, outer *call) {
	l.queue = append(l.queue, &call{load: l, arrived: s.now, work: l.takes(s.rand, s.now), outer: outer})
}

func (s *simulation) admits(l *load) bool {
	if s.fixed > 0 {
		running := 0
		for _, l := range s.loads {
			running += l.running
		}
		return running < s.fixed
	}
	return s.limit.Admits(s.now, l.method)
}

// dispatch gives the clients turns, one call each, until none can start another.
func (s *simulation) dispatch() {
	for passed := 0; passed < len(s.loads); passed++ {
		l := s.loads[(s.turn+passed)%len(s.loads)]
		s.shed(l)
		if len(l.queue) > 0 && s.admits(l) {
			s.start(s.pop(l))
			s.turn, passed = s.turn+passed+1, -1
		}
	}
}

// shed refuses calls that have waited for a quarter of their timeout, as a pool does.
func (s *simulation) shed(l *load) {
	for len(l.queue) > 0 && s.now-l.queue[0].arrived > l.timeout/4 {
		s.answer(s.pop(l), false)
	}
}

func (s *simulation) pop(l *load) *call {
	c := l.queue[0]
	l.queue = l.queue[1:]
	l.waited = max(l.waited, s.now-c.arrived)
	return c
}

func (s *simulation) start(c *call) {
	l := c.load
	l.running++
	c.ticket = s.limit.Start(s.now, l.method)
	switch {
	case l.needs == database && c.work > 0:
		s.forSlot = append(s.forSlot, c)
	case l.needs == processor:
		s.computing = append(s.computing, c)
	case l.needs == ownPool && c.outer == nil:
		s.arrive(l, c)
	default:
		s.at(s.now+c.work, func() { s.finish(c) })
	}
	if !l.deaf {
		s.at(c.deadline(), func() { s.finish(c) })
	}
}

func (s *simulation) giveSlots() {
	for len(s.forSlot) > 0 && s.inUse < s.slots(s.now) {
		c := s.forSlot[0]
		s.forSlot = s.forSlot[1:]
		if !c.finished {
			s.inUse++
			c.hasSlot = true
			s.at(s.now+c.work, func() { s.finish(c) })
		}
	}
}

func (s *simulation) compute() {
	share := step * 2 / time.Duration(max(len(s.computing), 2))
	for _, c := range s.computing {
		c.work -= share
		if c.work <= 0 {
			s.finish(c)
		}
	}
	s.computing = slices.DeleteFunc(s.computing, func(c *call) bool { return c.finished })
}

func (s *simulation) finish(c *call) {
	if c.finished {
		return
	}
	c.finished = true
	if c.hasSlot {
		s.inUse--
	}
	c.load.running--
	left := c.deadline() - s.now
	s.limit.Finish(s.now, c.ticket, left)
	s.answer(c, left > 0)
}

func (s *simulation) answer(c *call, inTime bool) {
	l := c.load
	switch {
	case c.outer != nil && inTime:
		s.finish(c.outer)
		return
	case c.outer != nil:
		return
	case inTime:
		l.answered = append(l.answered, s.now)
	default:
		l.failed = append(l.failed, s.now)
	}
	if l.callers > 0 {
		s.at(s.now, func() { s.arrive(l, nil) })
	}
}

// perSecond returns the rate of those times that are between from and to.
func perSecond(times []time.Duration, from, to time.Duration) float64 {
	first, _ := slices.BinarySearch(times, from)
	last, _ := slices.BinarySearch(times, to)
	return float64(last-first) / (to - from).Seconds()
}

type distribution = func(*rand.Rand, time.Duration) time.Duration

func always(d time.Duration) distribution {
	return func(*rand.Rand, time.Duration) time.Duration { return d }
}

func exponential(mean time.Duration) distribution {
	return func(r *rand.Rand, _ time.Duration) time.Duration {
		return time.Duration(r.ExpFloat64() * float64(mean))
	}
}

func upTo(most time.Duration) distribution {
	return func(r *rand.Rand, _ time.Duration) time.Duration { return time.Duration(r.Int64N(int64(most))) }
}

// sometimes takes rare for the given share of calls.
func sometimes(share float64, rare, usual distribution) distribution {
	return func(r *rand.Rand, now time.Duration) time.Duration {
		if r.Float64() < share {
			return rare(r, now)
		}
		return usual(r, now)
	}
}

func changes(when time.Duration, before, after distribution) distribution {
	return func(r *rand.Rand, now time.Duration) time.Duration {
		if now < when {
			return before(r, now)
		}
		return after(r, now)
	}
}

func tenSlots(time.Duration) int { return 10 }
