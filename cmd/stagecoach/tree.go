package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/units"
)

func defineTree(s *session, flags *flag.FlagSet) work {
	var q inspect.Query
	s.clientFlags(flags)
	flags.StringVar(&q.Match, "match", "", "show only paths that contain these `words`, in any case")
	flags.IntVar(&q.Limit, "limit", 200, "`number` of actors to show at most; those in trouble come first")
	quick := flags.Bool("quick", false, "skip the second look, a second later, that finds stuck plain actors")
	return func(ctx context.Context, operands []string) error {
		if q.Limit < 1 {
			return usagef("-limit must be positive")
		}
		look, err := s.newLooker(operands[0], q)
		if err != nil {
			return err
		}
		snapshot, err := look(ctx)
		if err == nil && !*quick {
			if slept := chans.Sleep(ctx, inspect.StuckAfter); slept {
				snapshot, err = look(ctx)
			}
		}
		switch {
		case err != nil:
			return err
		case s.json:
			return s.printJSON(snapshot)
		}
		lines := append(drawTree(snapshot.Actors), "")
		lines = append(lines, linesOf(sectionsOf(crashes(snapshot), problems(snapshot)))...)
		return s.printLines(append(lines, verdict(snapshot)))
	}
}

// looker takes a snapshot.
type looker func(context.Context) (inspect.Snapshot, error)

func (s *session) newLooker(address string, q inspect.Query) (looker, error) {
	target, err := s.connect(address)
	if err != nil {
		return nil, err
	}
	target = dispatch.Key(target, "look") // behind a registry, the same provider each time
	return func(ctx context.Context) (inspect.Snapshot, error) { return ask(ctx, s, inspect.Look, target, q) }, nil
}

func drawTree(actors []inspect.Actor) []string {
	const deepest = 64
	// Going backwards, a column has a line in it while a later sibling is known.
	var later [deepest + 1]bool
	var t table
	for _, a := range slices.Backward(actors) {
		depth := min(max(a.Depth, 0), deepest)
		var indent strings.Builder
		for d := 1; d <= depth; d++ {
			switch {
			case d == depth && later[d]:
				indent.WriteString("├── ")
			case d == depth:
				indent.WriteString("└── ")
			case later[d]:
				indent.WriteString("│   ")
			default:
				indent.WriteString("    ")
			}
		}
		later[depth] = true
		clear(later[depth+1:])
		t.add(indent.String()+a.Name, condition(a))
	}
	slices.Reverse(t)
	return t.lines()
}

// condition says what is worth saying about an actor.
func condition(a inspect.Actor) string {
	var notes []string
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(a.Stuck(), "STUCK for %v on %s", units.Brief(a.Busy), cmp.Or(a.Method, "one message"))
	note(!a.Stuck() && a.Method != "", "running %s", a.Method)
	note(a.Queued > 0, "%d waiting", a.Queued)
	note(a.State != actor.Running, "%s", a.State)
	note(a.Full(), "FULL")
	note(a.Mailbox > 0, "mailbox %d/%d", a.Mailbox, a.Capacity)
	note(a.Restarts > 0, "restarts %d", a.Restarts)
	note(a.Crashes > 0, "crashes %d", a.Crashes)
	note(a.Omitted > 0, "%d more below", a.Omitted)
	note(a.LastCrash != "", "last crash: %.120s", a.LastCrash)
	return strings.Join(notes, ", ")
}
