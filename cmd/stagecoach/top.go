package main

import (
	"context"
	"flag"
	"time"

	"github.com/stagecoach/stagecoach/conn/inspect"
)

func defineTop(s *session, flags *flag.FlagSet) work {
	s.clientFlags(flags)
	interval := flags.Duration("interval", time.Second, "time between updates")
	updates := flags.Int("n", 0, "end after this `number` of updates (default when interrupted)")
	return func(ctx context.Context, operands []string) error {
		if *interval < 100*time.Millisecond || *updates < 0 {
			return usagef("-interval must be at least 100ms, and -n cannot be negative")
		}
		look, err := s.looker(operands[0], inspect.Query{Limit: 100})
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
		show := func(before, now inspect.Snapshot, err error) error {
			switch {
			case err != nil:
				return err
			case s.json:
				return s.printJSON(now)
			}
			var lines []string
			for _, section := range dashboard(title, before, now) {
				lines = append(append(lines, section.lines()...), "")
			}
			return s.printLines(lines)
		}
		if fd, ok := terminal(s.stdout); ok && !s.json && *updates == 0 {
			defer s.takeScreen(quit)()
			show = func(before, now inspect.Snapshot, err error) error {
				if err != nil { // the server may come back
					return s.draw(fd, []section{{table{{title + " (q quits)"}, {clean(err.Error())}}, true}})
				}
				return s.draw(fd, dashboard(title+" (q quits)", before, now))
			}
		}

		for before, n := now, 1; ctx.Err() == nil; n++ {
			if err := show(before, now, err); err != nil || n == *updates {
				return err
			}
			sleep(ctx, max(*interval, min(50*now.Took, 30*time.Second))) // a large system is asked less often
			before = now
			now, err = look(ctx)
		}
		return nil
	}
}
