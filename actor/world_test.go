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

// tape collects values from any goroutine.
type tape[T any] struct {
	mu    sync.Mutex
	items []T
}

func (p *tape[T]) add(v T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.items = append(p.items, v)
}

func (p *tape[T]) take() (items []T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	items, p.items = p.items, nil
	return items
}

// world is a system on fake time. Its bubble fails a test that leaves a goroutine.
type world struct {
	*require.Assertions
	ctx    context.Context
	sys    *actor.System
	trace  tape[string]
	logs   tape[string]
	events tape[actor.Event]
}

func (w *world) Write(line []byte) (int, error) {
	w.logs.add(string(line))
	return len(line), nil
}

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{Assertions: require.New(t), ctx: t.Context()}
		log := zerolog.New(w)
		w.sys = actor.NewSystem(actor.Config{Logger: &log, Observe: w.events.add})
		defer func() { w.NoError(w.sys.Stop(w.ctx)) }()
		test(w)
	})
}

// spawn starts an actor that traces each start as +name and each clean-up as -name.
func (w *world) spawn(parent actor.Parent, spec actor.Spec, inits ...func(self) error) ref {
	r, err := actor.Spawn(parent, spec, func(c self) (actor.Receive[job], error) {
		for _, init := range inits {
			if err := init(c); err != nil {
				return nil, err
			}
		}
		w.trace.add("+" + spec.Name)
		c.Defer(func() { w.trace.add("-" + spec.Name) })
		return runJobs(c)
	})
	w.NoError(err)
	return r
}

func (w *world) named(parent actor.Parent, name string, inits ...func(self) error) ref {
	return w.spawn(parent, actor.Spec{Name: name}, inits...)
}

func (w *world) supervise(parent actor.Parent, restart actor.Restart, p actor.Policy) *actor.Supervisor {
	s, err := actor.Supervise(parent, actor.Spec{Name: "sup", Restart: restart, Children: p})
	w.NoError(err)
	return s
}

// trio starts a, b and c under a supervisor that is never restarted.
func (w *world) trio(p actor.Policy) (sup *actor.Supervisor, a, b, c ref) {
	sup = w.supervise(w.sys, actor.Temporary, p)
	defer w.trace.take()
	return sup, w.named(sup, "a"), w.named(sup, "b"), w.named(sup, "c")
}

// send sends jobs, and waits until nothing more happens without time passing.
func (w *world) send(to ref, jobs ...job) {
	for _, j := range jobs {
		w.NoError(to.Send(w.ctx, j))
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

func (w *world) note(text string) job {
	return func(context.Context, self) error { w.trace.add(text); return nil }
}

func (w *world) tick(text string) func(context.Context) error {
	return func(context.Context) error { w.trace.add(text); return nil }
}

// saw checks the trace since the last look.
func (w *world) saw(want string) {
	synctest.Wait()
	w.Equal(want, strings.Join(w.trace.take(), " "))
}

func (w *world) info(path string) actor.Info {
	synctest.Wait()
	all := w.sys.Snapshot().Actors
	i := slices.IndexFunc(all, func(i actor.Info) bool { return i.Path == path })
	w.NotEqual(-1, i, "%s is not in the tree", path)
	return all[i]
}

func (w *world) paths() (paths []string) {
	synctest.Wait()
	for _, i := range w.sys.Snapshot().Actors[1:] {
		paths = append(paths, i.Path)
	}
	return paths
}

func (w *world) dead() int {
	synctest.Wait()
	return int(w.sys.Snapshot().DeadLetters)
}

// begin starts a call that waits, and returns where its result will be.
func (w *world) begin(call func(context.Context) error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call(w.ctx) }()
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
		if start++; when(start) {
			return errBoom
		}
		return nil
	}
}

func restarts(start int) bool { return start > 1 }
