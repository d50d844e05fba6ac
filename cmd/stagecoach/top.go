package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/internal/chans"
)

func defineTop(s *session, flags *flag.FlagSet) work {
	s.clientFlags(flags)
	interval := flags.Duration("interval", time.Second, "time between updates")
	updates := flags.Int("n", 0, "end after this `number` of updates (default when interrupted)")
	return func(ctx context.Context, operands []string) error {
		if *interval < 100*time.Millisecond || *updates < 0 {
			return usagef("-interval must be at least 100ms, and -n cannot be negative")
		}
		look, err := s.newLooker(operands[0], inspect.Query{Limit: 100})
		if err != nil {
			return err
		}
		now, err := look(ctx)
		if err != nil {
			return err
		}
		ctx, quit := context.WithCancel(ctx)
		defer quit()
		title := clean(operands[0])
		show := func(before, now inspect.Snapshot, err error) error { return s.printUpdate(title, before, now, err) }
		if fd, ok := terminal(s.stdout); ok && !s.json && *updates == 0 {
			defer s.takeScreen(quit)()
			live := liveScreen{title: title + " (q quits)", draw: func(sections []section) error { return s.draw(fd, sections) }}
			show, look = live.show, live.warnWhile(look)
		}
		return follow(ctx, now, look, show, *interval, *updates)
	}
}

// follow shows now, and then each later snapshot or failure, until it has shown that many updates.
func follow(ctx context.Context, now inspect.Snapshot, look looker, show func(before, now inspect.Snapshot, err error) error, interval time.Duration, updates int) error {
	var err error
	for before, n := now, 1; ctx.Err() == nil; n++ {
		if err := show(before, now, err); err != nil || n == updates {
			return err
		}
		// A large system is asked less often.
		chans.Sleep(ctx, max(interval, min(50*before.Took, 50*now.Took, 30*time.Second)))
		if err == nil { // else before stays, so that a restart shows once the server is back
			before = now
		}
		now, err = look(ctx)
	}
	return nil
}

func (s *session) printUpdate(title string, before, now inspect.Snapshot, err error) error {
	switch {
	case err != nil:
		return err
	case s.json:
		return s.printJSON(now)
	}
	return s.printLines(linesOf(dashboard(title, before, now)))
}

// lateAfter is how long top shows the last verdict while it waits for the next.
const lateAfter = 1500 * time.Millisecond

// liveScreen redraws a terminal. It outlasts a failure, since the server may come back.
type liveScreen struct {
	title string
	draw  func([]section) error
	last  []section
	shown time.Time // when last was fresh
}

func (l *liveScreen) show(before, now inspect.Snapshot, err error) error {
	if err != nil {
		return l.warn(clean(err.Error()))
	}
	l.last, l.shown = dashboard(l.title, before, now), time.Now()
	return l.draw(l.last)
}

// warn takes the place of the verdict, and keeps the figures under it.
func (l *liveScreen) warn(reason string) error {
	age := time.Since(l.shown).Round(time.Second)
	warning := section{table{{fmt.Sprintf("%s: NO ANSWER; the figures below are %v old", l.title, age)}, {reason}}, true}
	return l.draw(append([]section{warning}, l.last[1:]...))
}

// warnWhile returns look with a warning for as long as its answer is late.
func (l *liveScreen) warnWhile(look looker) looker {
	return func(ctx context.Context) (snapshot inspect.Snapshot, err error) {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			snapshot, err = look(ctx)
		}()
		for pause := lateAfter; ; pause = time.Second {
			select {
			case <-answered:
				return snapshot, err
			case <-time.After(pause):
				_ = l.warn("still waiting") // the next update reports a broken terminal
			}
		}
	}
}
