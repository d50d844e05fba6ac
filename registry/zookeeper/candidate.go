package zookeeper

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/retry"
	"github.com/stagecoach/stagecoach/registry"
)

// candidacy is what Stand was given. It outlives a restart.
type candidacy struct {
	lease    registry.Lease
	takeOver func(context.Context, int64) error
}

// term is a time of ownership. The zero value is none.
type term struct {
	token    int64
	until    time.Time
	openedAt time.Time // when takeOver returned; zero until then
	ctx      context.Context
	end      context.CancelFunc
}

// candidate is an election's actor.
type candidate struct {
	*candidacy
	actor    *actor.Context[func(*candidate)]
	client   *client
	term     term
	failures int

	withdraw     context.CancelFunc // ends the campaign
	cancelExpiry func()             // cancels the timer of the term's end
}

func (c *candidate) run(context.Context) error {
	defer c.resign() // before the session closes
	if c.takeOver != nil {
		c.campaign()
	}
	for m, ok := c.actor.Next(); ok; m, ok = c.actor.Next() {
		m(c)
	}
	return nil
}

// campaign joins the queue, and joins it again when this place is lost.
func (c *candidate) campaign() {
	ctx, withdraw := context.WithCancel(context.Background()) // only resign may end it, after the term
	c.withdraw = withdraw
	self, client, lease := c.actor.Self(), c.client, c.lease
	lease.ID = rand.Text()
	background(c.actor.Scope, func(life context.Context) error {
		return client.campaign(ctx, lease, func(token int64, until time.Time) {
			_ = self.Send(life, func(c *candidate) { // fails only as the election ends
				if ctx.Err() == nil {
					c.extend(token, until)
				}
			})
		})
	}, func(err error) {
		c.resign()
		if c.failures == 0 && !errors.Is(err, context.Canceled) {
			c.actor.Log().Warn().Err(err).Msg("lost the place in the election; standing again")
		}
		c.actor.After(retry.Backoff(c.failures), func(context.Context) error { c.campaign(); return nil })
		c.failures++
	})
}

func (c *candidate) extend(token int64, until time.Time) {
	if !time.Now().Before(c.term.until) {
		c.stepDown()
	}
	if !time.Now().Before(until) {
		return
	}
	if c.term.token == 0 {
		c.begin(token)
	} else {
		c.cancelExpiry()
	}
	c.term.until = until
	c.cancelExpiry = c.actor.After(time.Until(until), func(context.Context) error { c.stepDown(); return nil })
}

// begin takes over, and then publishes the server.
func (c *candidate) begin(token int64) {
	ctx, end := context.WithCancel(context.Background())
	c.term = term{token: token, ctx: ctx, end: end}
	takeOver, client, lease := c.takeOver, c.client, c.lease
	lease.ID, lease.Replace = rand.Text(), true
	giveUp := func(err error) {
		if ctx.Err() == nil {
			c.actor.Log().Warn().Err(err).Msg("giving up the ownership")
			c.resign()
		}
	}
	background(c.actor.Scope, func(context.Context) error { return takeOver(ctx, token) }, func(err error) {
		if err != nil || ctx.Err() != nil {
			giveUp(err)
			return
		}
		c.actor.Log().Info().Int64("token", token).Msg("took over")
		c.term.openedAt, c.failures = time.Now(), 0
		background(c.actor.Scope, func(context.Context) error { return client.Hold(ctx, lease, func() {}) }, giveUp)
	})
}

func (c *candidate) stepDown() {
	if c.term.token != 0 {
		c.actor.Log().Info().Int64("token", c.term.token).Msg("stepped down")
		c.cancelExpiry()
		c.term.end()
		c.term = term{}
	}
}

// resign ends the term, and only then gives up the place in the queue.
func (c *candidate) resign() {
	c.stepDown()
	c.withdraw()
}
