package faultrun

import (
	"context"
	"encoding/hex"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/stagecoach/stagecoach/dispatch"
)

// route is how a caller reaches the services.
type route string

const (
	local    route = "local"
	direct   route = "direct"
	byName   route = "by name"
	noisy    route = "noisy" // direct, over cables that corrupt bytes
	overHTTP route = "HTTP"
	passedOn route = "passed on" // by a handler, to its own service
)

const (
	chunked = 300 << 10 // a body that travels in more than one frame
	patient = 400 * time.Millisecond
	endless = 30 * time.Second // for an op that only its cancellation is to end
)

// caller is one goroutine that does one op after another.
type caller struct {
	*world
	name   string
	route  route
	dice   *dice
	target func(service string) dispatch.Target
	web    *webClient // in place of target
}

func (c *caller) work(ctx context.Context) {
	for range 12 {
		o := c.plan()
		burst := 1
		if o.form == send && o.size < chunked {
			burst = pick(c.dice, 1, 4, 24)
		}
		for ; burst > 0 && ctx.Err() == nil; burst-- {
			next := *o
			c.perform(&next)
			o.conduct = pick(c.dice, answers, answers, answers, answers, o.conduct)
		}
		nap(ctx, pick(c.dice, 0, 0, 0, c.dice.upTo(3*time.Millisecond), c.dice.upTo(40*time.Millisecond)))
	}
}

func (c *caller) plan() *op {
	d := c.dice
	size := func() int {
		if d.oneIn(12) {
			return pick(d, 40<<10, 40<<10, chunked, 2*chunked)
		}
		return pick(d, 0, 1, 50, 50, 300, 5<<10, 10<<10)
	}
	o := &op{
		caller: c, form: pick(d, call, call, call, call, send, send, send, stream, duplex),
		method:  pick(d, plain, plain, idempotent, once, later, laterOnce),
		service: pick(d, pool, single, keyed),
		lane:    pick(d, dispatch.Normal, dispatch.Normal, dispatch.Normal, dispatch.Normal, dispatch.Priority, dispatch.Replication),
		conduct: pick(d, answers, answers, answers, answers, answers, dawdles, dawdles, dawdles, fails, panics, hangs),
		size:    size(), reply: size(), pause: d.upTo(8 * time.Millisecond),
		timeout: pick(d, patient, patient, patient, time.Duration(1+d.below(20))*time.Millisecond), cancelAfter: -1,
	}
	if o.service == keyed {
		o.key = pick(d, "a", "b", "c", "d")
		o.passTo, o.endsKey = pick(d, "", "", "", "a", "b", "e"), d.oneIn(8)
	}
	if o.conduct == hangs && (o.form == send || c.route == noisy) { // these may have no deadline
		o.conduct = dawdles
	}
	if d.oneIn(8) || o.conduct == hangs && o.timeout == patient {
		o.cancelAfter = pick(d, 0, d.upTo(5*time.Millisecond))
	}
	if o.items = pick(d, 0, 3, 8); o.reply <= 50 && d.oneIn(12) {
		o.items = 600 // more than a stream's window
	}
	o.severs = !c.gentle && o.form == call && d.oneIn(12)
	if o.form == duplex {
		o.size = 0
	}
	c.narrow(o)
	return o
}

// narrow turns an op into one that the caller can make.
func (c *caller) narrow(o *op) {
	switch {
	case c.java != nil:
		c.narrowToJava(o)
	case c.web != nil:
		c.narrowToHTTP(o)
	}
}

func (c *caller) perform(o *op) {
	exchange := c.exchangeOverHTTP
	if c.web == nil {
		exchange, o.target = c.exchange, c.target(o.service)
	}
	c.enter(o)
	ctx, cancel := context.WithTimeout(dispatch.WithLane(context.Background(), o.lane), o.timeout)
	defer cancel()
	if o.size == 0 {
		ctx = dispatch.WithHeader(ctx, "ticket", hex.EncodeToString(o.ticket()))
	}
	if o.cancelAfter >= 0 {
		c.tasks.Go(func() { nap(ctx, o.cancelAfter); cancel() })
	}
	start := time.Now()
	err := exchange(ctx, o)
	c.with(func() { o.ended, o.err = true, err })
	if late := time.Since(start) - o.timeout; late > 300*time.Millisecond && !c.sockets {
		c.violated("it ended %v after its deadline: %v", late, o)
	}
}

func (c *caller) exchange(ctx context.Context, o *op) error {
	to, req := o.target, o.body(request, o.size)
	if c.java == nil {
		to = dispatch.Named(to, o.service)
	}
	if o.key != "" {
		to = dispatch.Key(to, o.key)
	}
	switch o.form {
	case send:
		return o.method.Send(ctx, to, req)
	case stream:
		in, err := feed.Open(ctx, to, req)
		if err != nil {
			return err
		}
		return c.read(ctx, o, in)
	case duplex:
		out, in, err := echo.Open(ctx, to)
		if err != nil {
			return err
		}
		c.startWriting(ctx, o, out)
		return c.read(ctx, o, in)
	}
	res, err := o.method.Call(ctx, to, req)
	c.expect(err != nil || o.matches(res, response, o.reply), o, "its response is not its own")
	return err
}

func (c *caller) startWriting(ctx context.Context, o *op, out sender) {
	c.tasks.Go(func() {
		if produce(ctx, o, out) == nil { // else the receiver has the reason
			out.Close(nil)
		}
	})
}

func (c *caller) read(ctx context.Context, o *op, in receiver) error {
	return c.consume(ctx, o, in, func([]byte) error {
		if o.conduct == dawdles && o.items < 10 {
			nap(ctx, o.pause)
		}
		return nil
	})
}

// getsThrough reports whether a plain call to each service works.
func (c *caller) getsThrough() bool {
	for service, key := range map[string]string{pool: "", single: "", keyed: "a"} {
		o := &op{caller: c, form: call, method: plain, service: service, key: key, conduct: answers, timeout: 5 * time.Second, cancelAfter: -1}
		c.narrow(o)
		c.perform(o)
		if o.err != nil {
			return false
		}
	}
	return true
}

// dice is a seeded source for any goroutine.
type dice struct {
	mu   sync.Mutex
	rand *rand.Rand
}

func newDice(seed, sequence uint64) *dice { return &dice{rand: rand.New(rand.NewPCG(seed, sequence))} }

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rand.IntN(n)
}

func (d *dice) oneIn(n int) bool { return d.below(n) == 0 }

// upTo is coarse, so that on fake time things often happen at the same instant.
func (d *dice) upTo(limit time.Duration) time.Duration {
	const grain = 500 * time.Microsecond
	return time.Duration(d.below(int(limit/grain)+1)) * grain
}

func pick[T any](d *dice, from ...T) T { return from[d.below(len(from))] }
