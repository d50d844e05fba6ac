package actor_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/actor"
)

func TestDefaultSystemKeepsRestartingAChildAndSaysSoOnce(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		sibling := fx.named(fx.sys, "sibling")
		a := fx.named(fx.sys, "a", failOn(func(start int) bool { return start > 1 && start < 50 }))
		fx.send(a, crash, fx.note("served"))
		time.Sleep(20 * time.Second)
		fx.InDelta(28, fx.info("/a").Restarts, 2, "one a second, once the back-off has grown")
		time.Sleep(time.Minute)
		fx.expectTrace("+sibling +a -a +a served")
		fx.False(ended(sibling))
		fx.Equal(1, strings.Count(strings.Join(fx.logs.take(), ""), "will keep restarting it"))
	})
}

func TestSupervisorEscalatesAndTheDefaultSystemRestartsIt(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.supervise(fx.sys, actor.Transient, actor.Policy{MaxRestarts: 1}), "a")
		for range 40 {
			fx.send(a, crash)
		}
		_, err := ask(fx.ctx, a, one)
		fx.NoError(err)
		fx.Equal(20, fx.info("/sup").Restarts)
	})
}

func TestDefaultSystemRestartsAStuckChildWhenItReturns(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a, gate := fx.named(fx.sys, "a"), make(chan struct{})
		fx.send(a, with(func(c self) { c.Defer(func() { <-gate }) }), crash, fx.note("served"))
		time.Sleep(time.Hour)
		fx.Equal(1, strings.Count(strings.Join(fx.logs.take(), ""), "actor stuck"))
		fx.expectTrace("+a")
		close(gate)
		fx.expectTrace("-a +a served")
	})
}

func TestStuckChildThatAwaitsARestartCanStillBeEnded(t *testing.T) {
	for _, end := range []func(actor.Handle, context.Context) error{actor.Handle.Stop, actor.Handle.Shutdown} {
		withFixture(t, func(fx *fixture) {
			a, gate := fx.named(fx.sys, "a"), make(chan struct{})
			defer close(gate)
			fx.send(a, with(func(c self) { c.Defer(func() { <-gate }) }), crash)
			time.Sleep(time.Hour)
			before := time.Now()
			fx.ErrorAs(end(a.Handle, fx.ctx), new(*actor.StuckError))
			fx.Equal(5*time.Second, time.Since(before))
			fx.False(ended(fx.sys))
		})
	}
}

func TestGroupRestartOfASystemWithNoLimitGoesOnWithoutAStuckChild(t *testing.T) {
	withConfig(t, actor.Config{Children: actor.Policy{Strategy: actor.OneForAll}}, func(fx *fixture) {
		a, b, gate := fx.named(fx.sys, "a"), fx.named(fx.sys, "b"), make(chan struct{})
		defer close(gate)
		fx.send(b, until(gate))
		fx.send(a, crash)
		_, err := ask(fx.ctx, a, one)
		fx.NoError(err)
		fx.ErrorAs(b.Err(), new(*actor.StuckError))
	})
}

func TestShutdownGivesUpOnAnActorThatCrashesWithoutTakingAMessage(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a, err := actor.Loop(fx.sys, actor.Spec{}, func(self) (func(context.Context) error, error) {
			return func(ctx context.Context) error { <-ctx.Done(); panic("ouch") }, nil
		})
		fx.NoError(err)
		fx.send(a, nothing)
		fx.NoError(a.Shutdown(fx.ctx))
		fx.Equal(1, fx.deadLetters())
	})
}

// brokenError panics in each of its methods when it is nil.
type brokenError struct{ cause error }

func (e *brokenError) Error() string { return e.cause.Error() }
func (e *brokenError) Unwrap() error { return e.cause }

func TestErrorWhoseMethodsPanicIsOnlyACrash(t *testing.T) {
	withFixture(t, func(fx *fixture) {
		a := fx.named(fx.sys, "a")
		for _, err := range []error{(*brokenError)(nil), new(brokenError)} {
			fx.send(a, func(context.Context, self) error { return err })
			fx.send(a, func(context.Context, self) error { panic(err) })
			fx.send(a, with(func(c self) { c.After(0, func(context.Context) error { return err }) }))
			time.Sleep(time.Minute)
		}
		fx.Equal(6, fx.info("/a").Restarts)
	})
}

type writerFunc func(line string)

func (f writerFunc) Write(line []byte) (int, error) {
	f(string(line))
	return len(line), nil
}

func loggingTo(write func(line string)) actor.Config {
	return actor.Config{Logger: new(zerolog.New(writerFunc(write)))}
}

func say(text string) job { return with(func(c self) { c.Log().Warn().Msg(text) }) }

func TestSlowLogHoldsUpNoActorAndIsFlushedBeforeDone(t *testing.T) {
	var lines recorder[string]
	withConfig(t, loggingTo(func(line string) { time.Sleep(time.Second); lines.add(line) }), func(fx *fixture) {
		a, before := fx.named(fx.sys, "a"), time.Now()
		fx.send(a, say("first"), crash, say("last"))
		_, err := ask(fx.ctx, a, one)
		fx.NoError(err)
		fx.Zero(time.Since(before))
		fx.Len(fx.events.take(), 3, "nor the observer")
		fx.NoError(fx.sys.Stop(fx.ctx))
		fx.Regexp(`(?s)first.*actor crashed.*"delayed":"2s".*last`, strings.Join(lines.take(), ""))
	})
}

func TestBlockedLogDropsCountedLines(t *testing.T) {
	for size, kept := range map[int]int{1: 1 << 16, 1 << 20: 32} {
		var gate chan struct{}
		written, last := 0, ""
		withConfig(t, loggingTo(func(line string) { <-gate; written++; last = line }), func(fx *fixture) {
			gate = make(chan struct{})
			a, line := fx.named(fx.sys, "a"), say(strings.Repeat("x", size))
			fx.send(a, line) // the writer holds this one
			for range kept + 7 {
				fx.NoError(a.Send(fx.ctx, line))
			}
			synctest.Wait()
			close(gate)
			synctest.Wait()
			fx.Equal(1+kept+1, written)
			fx.Contains(last, `"count":7,"message":"log lines dropped`)
		})
	}
}

func TestBlockedLogDelaysTheEndOnlySoLong(t *testing.T) {
	for lines := range 2 {
		var gate chan struct{}
		withConfig(t, loggingTo(func(string) { <-gate }), func(fx *fixture) {
			gate = make(chan struct{})
			defer close(gate)
			fx.send(fx.named(fx.sys, "a"), []job{say("a"), say("b")}[lines:]...)
			before := time.Now()
			fx.NoError(fx.sys.Stop(fx.ctx))
			fx.Equal(5*time.Second, time.Since(before))
		})
	}
}

func TestLoggedLineKeepsItsLevelFieldsAndMessage(t *testing.T) {
	var lines recorder[string]
	hook := zerolog.HookFunc(func(e *zerolog.Event, level zerolog.Level, message string) {
		e.Str("hook", level.String()+" "+message)
	})
	log := zerolog.New(writerFunc(lines.add)).Level(zerolog.InfoLevel).With().Str("app", "x").Caller().Logger().Hook(hook)
	withConfig(t, actor.Config{Logger: &log}, func(fx *fixture) {
		fx.send(fx.named(fx.sys, "a"), with(func(c self) {
			c.Log().Debug().Msg("hidden")
			c.Log().Info().Ints("n", []int{1, 2}).Str("level", "mine").Msg("say \"hi\"\n")
			c.Log().Log().Send()
		}))
		fx.Equal([]string{
			`{"level":"info","app":"x","actor":"/a","n":[1,2],"level":"mine","hook":"info say \"hi\"\n","message":"say \"hi\"\n"}` + "\n",
			`{"app":"x","actor":"/a","hook":" "}` + "\n",
		}, lines.take())
	})
}

func TestPanicOfTheLoggerOrTheObserverLosesOnlyThatCall(t *testing.T) {
	for _, fail := range []func(){func() { panic("ouch") }, runtime.Goexit} {
		var lines recorder[string]
		var kinds recorder[actor.EventKind]
		cfg := loggingTo(func(line string) {
			if strings.Contains(line, "poison") {
				fail()
			}
			lines.add(line)
		})
		cfg.Observe = func(e actor.Event) {
			if e.Kind == actor.Started {
				fail()
			}
			kinds.add(e.Kind)
		}
		withConfig(t, cfg, func(fx *fixture) {
			fx.send(fx.named(fx.sys, "a"), say("poison"), say("after"), finish)
			fx.Equal([]actor.EventKind{actor.Stopped}, kinds.take())
			log := strings.Join(lines.take(), "")
			fx.Contains(log, "after")
			fx.Contains(log, "the observer panicked")
		})
	}
}
