package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
)

// Spec describes a service. The zero value works.
type Spec struct {
	// Name tells instances of one protocol apart; callers pick one with Named.
	Name string
	// Queue is how many calls may wait in each lane before more are refused as
	// Overloaded, and how many sends from this process before senders wait.
	// The default is 16,384.
	Queue int
	// Handlers is the most that run at once: in each lane of a Pool, or as live
	// keys of a Keyed service. The default is 10,000.
	Handlers int
	// Idle is how long a pool's handler, or a key's actor, stays without work
	// before it stops. The default is one minute.
	Idle time.Duration
	// RetryCache is how many bytes of AtMostOnce results are remembered, each for
	// at most two minutes. The default is 32 MiB.
	RetryCache int
	// StopTimeout is that of each handler; see actor.Spec.
	StopTimeout time.Duration
	// Interceptors wrap every method, the first outermost.
	Interceptors []Interceptor
}

// Service is a running dispatcher with its handlers. It is a Target, and a server
// can offer it. Shutdown finishes the queued calls first; Stop fails them.
type Service struct {
	actor.Handle

	// All fixed once the service has started.
	ref      actor.Ref[event]
	report   func(cause error, letters ...any)
	spec     Spec
	style    style
	init     func(*Instance) (Routes, error)
	table    *Table
	inside   *Origin              // of calls from this process
	room     [lanes]chan struct{} // a token for each queued local send
	draining chan struct{}        // closed when Shutdown begins
	bequest  chan Jobs            // from one life of the dispatcher to the next

	stuck []*worker // only the dispatcher, in any of its lives, touches this
}

// style is how a service's jobs are spread over handlers.
type style uint8

const (
	pooled style = iota
	single
	perKey
)

// Instance is one life of a service actor: its timers, tasks, children and
// clean-up. They run on the actor's turn, between calls.
type Instance struct {
	*actor.Scope
	key string
}

// Key returns the key that the actor owns in a Keyed service.
func (in *Instance) Key() string { return in.key }

// Pool starts a service whose handlers run side by side. It grows while calls
// wait, and shrinks when idle.
func Pool(parent actor.Parent, spec Spec, routes ...Route) (*Service, error) {
	routes = slices.Clone(routes)
	return start(parent, spec, pooled, func(*Instance) (Routes, error) { return routes, nil }, routes)
}

// Spawn starts a service actor, which owns its state and takes one call at a
// time. init builds that state, and runs again after each crash; it must return
// the same methods each time. The service ends if one of its timers returns
// actor.Done.
func Spawn(parent actor.Parent, spec Spec, init func(*Instance) (Routes, error)) (*Service, error) {
	return start(parent, spec, single, init, nil)
}

// Keyed starts a service with one actor for each key, which callers pick with
// Key. init runs on a key's first call, holds up no other key, and must return
// routes for the given methods. An actor stops when it has been idle for
// spec.Idle, or is the longest idle when spec.Handlers keys are live, but not
// while it keeps a reply or a stream. Its clean-up ends before its key's next
// init begins.
func Keyed(parent actor.Parent, spec Spec, init func(*Instance) (Routes, error), methods ...Declaration) (*Service, error) {
	routes := make(Routes, len(methods))
	for i, m := range methods {
		routes[i].sig = m.Signature()
	}
	return start(parent, spec, perKey, init, routes)
}

func start(parent actor.Parent, spec Spec, style style, init func(*Instance) (Routes, error), routes Routes) (*Service, error) {
	switch {
	case init == nil:
		return nil, errors.New("dispatch: the init function is nil")
	case slices.ContainsFunc(spec.Interceptors, func(f Interceptor) bool { return f == nil }):
		return nil, errors.New("dispatch: an interceptor is nil")
	case spec.Queue < 0 || spec.Handlers < 0 || spec.Idle < 0 || spec.RetryCache < 0:
		return nil, errors.New("dispatch: Queue, Handlers, Idle and RetryCache cannot be negative; use 0 for the default")
	}
	spec.Queue = cmp.Or(spec.Queue, 16384)
	spec.Handlers = cmp.Or(spec.Handlers, 10000)
	spec.Idle = cmp.Or(spec.Idle, time.Minute)
	spec.RetryCache = cmp.Or(spec.RetryCache, 32<<20)
	spec.Interceptors = slices.Clone(spec.Interceptors)

	s := &Service{spec: spec, style: style, init: init, draining: make(chan struct{}), bequest: make(chan Jobs, 1)}
	s.inside = &Origin{peer: Peer{Local: true}}
	for lane := range s.room {
		s.room[lane] = make(chan struct{}, spec.Queue)
	}
	name := "service#"
	if style != single {
		if err := s.declare(routes); err != nil {
			return nil, err
		}
		name = routes[0].sig.Protocol.Name + "#"
	}
	_, err := actor.Loop(parent, actor.Spec{
		Name:    cmp.Or(spec.Name, name),
		Mailbox: 256,
		// Peers can make handlers crash, so no number of crashes may stop the service.
		Children: actor.Policy{Strategy: actor.Dynamic, MaxRestarts: -1, Backoff: -1},
	}, func(c *actor.Context[event]) (func(context.Context) error, error) {
		if s.ref != c.Self() {
			s.ref, s.Handle, s.report = c.Self(), c.Self().Handle, c.DeadLetters
		}
		return newDispatcher(s, c).start()
	})
	if err != nil {
		return nil, err
	}
	actor.Attach(s.Handle, s)
	return s, nil
}

// Submit gives the service jobs, each of which will complete. It waits only for
// the dispatcher's mailbox; an actor that takes completions must use TrySubmit,
// or call it off its turn.
func (s *Service) Submit(jobs Jobs) { s.post(event{kind: submit, jobs: jobs}) }

func (s *Service) post(e event) {
	if !s.tell(e) {
		s.report(s.unavailable(NotRun), e.Undelivered()...)
	}
}

// TrySubmit is Submit if that needs no wait. Otherwise it does nothing.
func (s *Service) TrySubmit(jobs Jobs) bool {
	return s.ref.TrySend(event{kind: submit, jobs: jobs}) == nil
}

// tell waits briefly at most: the dispatcher runs no user code.
func (s *Service) tell(e event) bool { return s.ref.Send(context.Background(), e) == nil }

func (s *Service) closed() bool { return isClosed(s.draining) || isClosed(s.Done()) }

func (s *Service) unavailable(outcome Outcome) *Error {
	return Errorf(Unavailable, outcome, "the service %s has stopped, or is stopping", s.Path())
}
