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

// stance is what Stand was given. It outlives a restart.
type stance struct {
	lease    registry.Lease
	takeOver func(context.Context, int64) error
}

// term is a time of ownership. The zero value is none.
type term struct {
	token int64
	until time.Time
	open  bool // takeOver has returned
	ctx   context.Context
	end   context.CancelFunc
}

// seat is an election's actor.
type seat struct {
	*stance
	c        *actor.Context[func(*seat)]
	client   *client
	term     term
	failures int

	withdraw   context.CancelFunc // ends the campaign
	keepSeated func()             // cancels the timer of the term's end
}

func (s *seat) run(context.Context) error {
	defer s.resign() // before the session closes
	if s.takeOver != nil {
		s.campaign()
	}
	for m, ok := s.c.Next(); ok; m, ok = s.c.Next() {
		m(s)
	}
	return nil
}

// campaign joins the queue, and joins it again when this place is lost.
func (s *seat) campaign() {
	ctx, withdraw := context.WithCancel(context.Background()) // only resign may end it, after the term
	s.withdraw = withdraw
	self, client, lease := s.c.Self(), s.client, s.lease
	lease.ID = rand.Text()
	background(s.c.Scope, func(life context.Context) error {
		return client.campaign(ctx, lease, func(token int64, until time.Time) {
			_ = self.Send(life, func(s *seat) { // fails only as the election ends
				if ctx.Err() == nil {
					s.extend(token, until)
				}
			})
		})
	}, func(err error) {
		s.resign()
		if s.failures == 0 && !errors.Is(err, context.Canceled) {
			s.c.Log().Warn().Err(err).Msg("lost the place in the election; standing again")
		}
		s.c.After(retry.Backoff(s.failures), func(context.Context) error { s.campaign(); return nil })
		s.failures++
	})
}

func (s *seat) extend(token int64, until time.Time) {
	if !time.Now().Before(s.term.until) {
		s.stepDown()
	}
	if !time.Now().Before(until) {
		return
	}
	if s.term.token == 0 {
		s.begin(token)
	} else {
		s.keepSeated()
	}
	s.term.until = until
	s.keepSeated = s.c.After(time.Until(until), func(context.Context) error { s.stepDown(); return nil })
}

// begin takes over, and then publishes the server.
func (s *seat) begin(token int64) {
	ctx, end := context.WithCancel(context.Background())
	s.term = term{token: token, ctx: ctx, end: end}
	takeOver, client, lease := s.takeOver, s.client, s.lease
	lease.ID, lease.Replace = rand.Text(), true
	giveUp := func(err error) {
		if ctx.Err() == nil {
			s.c.Log().Warn().Err(err).Msg("giving up the ownership")
			s.resign()
		}
	}
	background(s.c.Scope, func(context.Context) error { return takeOver(ctx, token) }, func(err error) {
		if err != nil || ctx.Err() != nil {
			giveUp(err)
			return
		}
		s.c.Log().Info().Int64("token", token).Msg("took over")
		s.term.open, s.failures = true, 0
		background(s.c.Scope, func(context.Context) error { return client.Hold(ctx, lease, func() {}) }, giveUp)
	})
}

func (s *seat) stepDown() {
	if s.term.token != 0 {
		s.c.Log().Info().Int64("token", s.term.token).Msg("stepped down")
		s.keepSeated()
		s.term.end()
		s.term = term{}
	}
}

// resign ends the term, and only then gives up the place in the queue.
func (s *seat) resign() {
	s.stepDown()
	s.withdraw()
}
