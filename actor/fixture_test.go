package actor_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
)

var errBoom = errors.New("boom")

// job is a message that says what its receiver does.
type job func(context.Context, *actor.Context[job]) error

type (
	self = *actor.Context[job]
	ref  = actor.Ref[job]
)

func nothing(context.Context, self) error         { return nil }
func crash(context.Context, self) error           { return errBoom }
func finish(context.Context, self) error          { return actor.Done }
func untilStop(ctx context.Context, _ self) error { <-ctx.Done(); return ctx.Err() }

func until(gate <-chan struct{}) job {
	return func(context.Context, self) error { <-gate; return nil }
}

func runJobs(c self) (actor.Receive[job], error) {
	return func(ctx context.Context, j job) error { return j(ctx, c) }, nil
}

// recorder collects values from any goroutine.
type recorder[T any] struct {
	mu    sync.Mutex
	items []T
}

func (p *recorder[T]) add(v T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.items = append(p.items, v)
}

func (p *recorder[T]) take() (items []T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	items, p.items = p.items, nil
	return items
}

// fixture is a system on fake time. Its bubble fails a test that leaves a goroutine.
type fixture struct {
	*require.Assertions
	ctx    context.Context
	sys    *actor.System
	trace  recorder[string]
	logs   recorder[string]
	events recorder[actor.Event]
}

func (fx *fixture) Write(line []byte) (int, error) {
	fx.logs.add(string(line))
	return len(line), nil
}

func withFixture(t *testing.T, test func(*fixture)) {
	t.Helper()
	withConfig(t, actor.Config{}, test)
}

// withConfig records the log and the events, unless cfg takes them.
func withConfig(t *testing.T, cfg actor.Config, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		fx := &fixture{Assertions: require.New(t), ctx: t.Context()}
		if cfg.Logger == nil {
			cfg.Logger = new(zerolog.New(fx))
		}
		if cfg.Observe == nil {
			cfg.Observe = fx.events.add
		}
		fx.sys = actor.NewSystem(cfg)
		defer func() { fx.NoError(fx.sys.Stop(fx.ctx)) }()
		test(fx)
	})
}

// spawn starts an actor that traces each start as +name and each clean-up as -name.
func (fx *fixture) spawn(parent actor.Parent, spec actor.Spec, inits ...func(self) error) ref {
	r, err := actor.Spawn(parent, spec, func(c self) (actor.Receive[job], error) {
		for _, init := range inits {
			if err := init(c); err != nil {
				return nil, err
			}
		}
		fx.trace.add("+" + spec.Name)
		c.Defer(func() { fx.trace.add("-" + spec.Name) })
		return runJobs(c)
	})
	fx.NoError(err)
	return r
}

func (fx *fixture) named(parent actor.Parent, name string, inits ...func(self) error) ref {
	return fx.spawn(parent, actor.Spec{Name: name}, inits...)
}

func (fx *fixture) supervise(parent actor.Parent, restart actor.Restart, p actor.Policy) *actor.Supervisor {
	s, err := actor.Supervise(parent, actor.Spec{Name: "sup", Restart: restart, Children: p})
	fx.NoError(err)
	return s
}

// threeChildren starts a, b and c under a supervisor that is never restarted.
func (fx *fixture) threeChildren(p actor.Policy) (sup *actor.Supervisor, a, b, c ref) {
	sup = fx.supervise(fx.sys, actor.Temporary, p)
	defer fx.trace.take()
	return sup, fx.named(sup, "a"), fx.named(sup, "b"), fx.named(sup, "c")
}

// send sends jobs, and waits until nothing more happens without time passing.
func (fx *fixture) send(to ref, jobs ...job) {
	for _, j := range jobs {
		fx.NoError(to.Send(fx.ctx, j))
	}
	synctest.Wait()
}

// ask gives an actor a job that may answer.
func ask(ctx context.Context, to ref, f func(actor.Reply[int]) error) (int, error) {
	return actor.Ask(ctx, to, func(r actor.Reply[int]) job {
		return func(context.Context, self) error { return f(r) }
	})
}

func one(r actor.Reply[int]) error { r.Send(1); return nil }

func (fx *fixture) note(text string) job {
	return func(context.Context, self) error { fx.trace.add(text); return nil }
}

func (fx *fixture) tick(text string) func(context.Context) error {
	return func(context.Context) error { fx.trace.add(text); return nil }
}

// expectTrace checks the trace since the last look.
func (fx *fixture) expectTrace(want string) {
	synctest.Wait()
	fx.Equal(want, strings.Join(fx.trace.take(), " "))
}

func (fx *fixture) info(path string) actor.Info {
	synctest.Wait()
	all := fx.sys.Snapshot().Actors
	i := slices.IndexFunc(all, func(i actor.Info) bool { return i.Path == path })
	fx.NotEqual(-1, i, "%s is not in the tree", path)
	return all[i]
}

func (fx *fixture) paths() (paths []string) {
	synctest.Wait()
	for _, i := range fx.sys.Snapshot().Actors[1:] {
		paths = append(paths, i.Path)
	}
	return paths
}

func (fx *fixture) deadLetters() int {
	synctest.Wait()
	return int(fx.sys.Snapshot().DeadLetters)
}

// begin starts a call that waits, and returns where its result will be.
func (fx *fixture) begin(call func(context.Context) error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call(fx.ctx) }()
	synctest.Wait()
	return result
}

func ended(who actor.Watchable) bool {
	synctest.Wait()
	select {
	case <-who.Done():
		return true
	default:
		return false
	}
}

// failOn returns an init that fails on the starts for which when is true, counted from 1.
func failOn(when func(start int) bool) func(self) error {
	start := 0
	return func(self) error {
		start++
		if when(start) {
			return errBoom
		}
		return nil
	}
}

func restarts(start int) bool { return start > 1 }
