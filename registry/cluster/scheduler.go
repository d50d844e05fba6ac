package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	maxFiring   = 1024
	scanPage    = 32
	refirePause = time.Second
	never       = math.MaxInt64
)

// scheduler fires the reminders of a node's shards, and belongs to the member. It holds
// only those that are firing, and for each shard the time at which to look again.
type scheduler struct {
	host  *host
	scope *actor.Scope
	log   zerolog.Logger

	shards    [shards]schedule
	firing    map[string]int64 // from an index row's key to its time
	scanning  bool             // one scan at a time leaves the store's connections to the node
	turn      int              // the shard scanned last
	stopTimer func()
}

// schedule is the scheduler's place in one shard's index.
type schedule struct {
	lease  *lease
	next   int64  // when to begin a pass over the index, in microseconds since 1970
	cursor string // where the pass in progress goes on
}

func newScheduler(h *host, scope *actor.Scope, log zerolog.Logger) *scheduler {
	return &scheduler{host: h, scope: scope, log: log, firing: make(map[string]int64), stopTimer: func() {}}
}

func (s *scheduler) adopt(leases []*lease) {
	for _, l := range leases {
		s.shards[l.shard] = schedule{lease: l}
	}
	s.advance()
}

// expect takes, by shard, the time of a reminder that has been committed.
func (s *scheduler) expect(times map[int]int64) {
	for shard, at := range times {
		s.shards[shard].next = min(s.shards[shard].next, at)
	}
	s.advance()
}

// advance scans the next shard that has reminders due, or else sets a timer.
func (s *scheduler) advance() {
	if s.scanning || len(s.firing)+scanPage > maxFiring {
		return
	}
	s.stopTimer()
	now, soonest := time.Now().UnixMicro(), int64(never)
	for range shards {
		s.turn = (s.turn + 1) % shards
		switch shard := &s.shards[s.turn]; {
		case shard.lease == nil || shard.lease.ctx.Err() != nil:
		case shard.cursor != "" || shard.next <= now:
			s.scan(shard)
			return
		default:
			soonest = min(soonest, shard.next)
		}
	}
	// The wall clock may jump, so the timer is never long.
	s.stopTimer = s.scope.After(time.Duration(min(soonest-now, 1e6))*time.Microsecond, func(context.Context) error {
		s.advance()
		return nil
	})
}

func (s *scheduler) scan(shard *schedule) {
	l := shard.lease
	from, to := s.host.layout.dueRange(l.shard)
	if shard.cursor == "" {
		shard.next = never
	} else {
		from = shard.cursor
	}
	s.scanning = true
	actor.Go(s.scope, func(ctx context.Context) ([]Row, error) {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		return s.host.store.Scan(ctx, from, to, scanPage)
	}, func(_ context.Context, page []Row, err error) error {
		s.scanning = false
		switch {
		case shard.lease != l:
		case err != nil: // the node reports a store that fails
			shard.cursor, shard.next = "", time.Now().Add(refirePause).UnixMicro()
		default:
			s.fireDue(shard, page)
		}
		s.advance()
		return nil
	})
}

func (s *scheduler) fireDue(shard *schedule, page []Row) {
	shard.cursor = ""
	now := time.Now().UnixMicro()
	for _, row := range page {
		due, err := dueRows.Decode(row.Value)
		_, firing := s.firing[row.Key]
		switch {
		case err != nil:
			s.log.Error().Err(err).Str("row", row.Key).Msg("a reminder is unreadable")
		case due.Reminder.At > now:
			shard.next = min(shard.next, due.Reminder.At)
			return
		case !firing:
			s.fire(shard, row.Key, due)
		}
	}
	if len(page) == scanPage {
		shard.cursor = page[scanPage-1].Key + "\x00"
	}
}

// fire calls the key, which removes or postpones the reminder. If the call did not get
// that far, the reminder is still in the index, and is tried again after a pause.
func (s *scheduler) fire(shard *schedule, row string, due dueRow) {
	s.firing[row] = due.Reminder.At
	done := func() {
		delete(s.firing, row)
		s.advance()
	}
	actor.Go(s.scope, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.host.callReminder(ctx, due)
	}, func(_ context.Context, _ struct{}, err error) error {
		moved := errors.Is(err, dispatch.Unavailable) && dispatch.OutcomeOf(err) != dispatch.Failed
		if err != nil && !moved {
			s.log.Warn().Err(err).Str("key", due.Key).Str("reminder", due.Reminder.Name).Msg("a reminder failed, and will be tried again")
		}
		if err == nil || dispatch.OutcomeOf(err) == dispatch.Failed {
			done()
			return nil
		}
		s.scope.After(refirePause, func(context.Context) error {
			shard.next = 0
			done()
			return nil
		})
		return nil
	})
}

// backlog returns how many reminders are firing, and how late the oldest is.
func (s *scheduler) backlog() (count int, delay time.Duration) {
	for _, at := range s.firing {
		delay = max(delay, time.Since(time.UnixMicro(at)))
	}
	return len(s.firing), delay
}

func (h *host) callReminder(ctx context.Context, due dueRow) error {
	r := due.Reminder
	method := h.reminderMethod(r.Method)
	if method == nil {
		return fmt.Errorf("the service has no method %s, in that or any other version", r.Method)
	}
	headers := withHeader(r.Headers, reminderHeader, strconv.FormatUint(r.ID, 10))
	return callEncoded(ctx, h.local, &dispatch.Call{Method: method, Key: due.Key, Headers: headers, Lane: method.Lane}, r.Request)
}
