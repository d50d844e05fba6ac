package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// Spec describes a service. The zero value works.
type Spec struct {
	// Name tells instances of one protocol apart; callers pick one with Named.
	Name string
	// Queue is how many calls may wait in each lane before more are refused as
	// Overloaded, and how many sends from this process before senders wait.
	// The default is 16,384.
	Queue int
	// Handlers is the most that run at once in each lane of a Pool, by default
	// 10,000. In a Keyed service it is the most live keys, and the longest idle one
	// stops to make room for a new one. Unless it is set, no key stops early, and a
	// key beyond a million is refused as Overloaded.
	Handlers int
	// Streams is how many streams and monitors from this process may be open at
	// once before more are refused as Overloaded. The default is 16,384.
	Streams int
	// Idle is how long a pool's handler, or a key's actor, stays without work
	// before it stops. The default is one minute.
	Idle time.Duration
	// RetryCache is how many bytes of AtMostOnce results are remembered, each for
	// at most ten minutes. The default is 32 MiB.
	RetryCache int
	// GuardsRepeats says that the handlers themselves know a repeat of an AtMostOnce
	// call, as by Info.Client and Info.ID in a shared store. A repeat of which this
	// service has no record then runs, where by default it ends as Unknown.
	GuardsRepeats bool
	// StopTimeout is that of each handler; see actor.Spec.
	StopTimeout time.Duration
	// Interceptors wrap every method, the first outermost.
	Interceptors []Interceptor
}

// Service is a running dispatcher with its handlers. It is a Target, and a server
// can offer it. Shutdown finishes the queued calls first, and gives the tasks that
// they started up to 10 s; Stop fails the calls and cancels the tasks.
type Service struct {
	actor.Handle

	// All fixed once the service has started.
	ref          actor.Ref[event]
	deadLetters  func(cause error, letters ...any)
	spec         Spec
	epoch        time.Time // the dispatcher's times count from it
	stateful     bool      // each queue has one handler, which owns state
	keyed        bool
	gating       *gating // nil unless it is a cluster's
	init         func(*Instance) (Routes, error)
	newScheduler func(*dispatcher) scheduler
	endpoints    []*endpoint // the methods, and then the watches
	methods      int
	bySignature  map[*Signature]*endpoint
	table        *transport.Table[*endpoint]
	streams      transport.Slots // for those from this process
	overdraft    *transport.Pool // for their unread items
	waiters      chan *waiter    // a free list
	draining     chan struct{}   // closed when Shutdown begins
	carryOver    chan []*job     // from one life of the dispatcher to the next

	permits sendPermits
	stuck   []*handler // only the dispatcher, in any of its lives, touches this
}

// Pool starts a service whose handlers run side by side. It grows while calls
// wait, and shrinks when idle.
func Pool(parent actor.Parent, spec Spec, routes ...Route) (*Service, error) {
	routes = slices.Clone(routes)
	s := &Service{init: func(*Instance) (Routes, error) { return routes, nil }}
	s.newScheduler = func(d *dispatcher) scheduler { return &pool{dispatcher: d} }
	return s.startWith(parent, spec, routes)
}

// Spawn starts a service actor, which owns its state and takes one call at a
// time. init builds that state, and runs again after each crash; it must return
// the same methods each time. The service ends if one of its timers returns
// actor.Done.
func Spawn(parent actor.Parent, spec Spec, init func(*Instance) (Routes, error)) (*Service, error) {
	s := &Service{init: init, stateful: true}
	s.newScheduler = func(d *dispatcher) scheduler { return &single{dispatcher: d} }
	if err := s.configure(spec); err != nil {
		return nil, err
	}
	return s.start(parent, "service#")
}

// Keyed starts a service with one actor for each key, which callers pick with
// Key. init runs on a key's first call, holds up no other key, and must return
// routes for the given methods. An actor stops when it has been idle for
// spec.Idle. It is not idle while it keeps a reply or a stream, or has a one-shot
// timer or a task pending. Its clean-up ends before its key's next init begins.
func Keyed(parent actor.Parent, spec Spec, init func(*Instance) (Routes, error), methods ...Declaration) (*Service, error) {
	s, routes := newKeyed(&spec, methods, init)
	return s.startWith(parent, spec, routes)
}

func newKeyed(spec *Spec, methods []Declaration, init func(*Instance) (Routes, error)) (*Service, Routes) {
	routes := make(Routes, len(methods))
	for i, m := range methods {
		routes[i].sig = m.Signature()
	}
	evicts := spec.Handlers != 0
	spec.Handlers = cmp.Or(spec.Handlers, defaultKeys)
	s := &Service{init: init, stateful: true, keyed: true}
	s.newScheduler = func(d *dispatcher) scheduler { return &keys{dispatcher: d, evicts: evicts} }
	return s, routes
}

func (s *Service) configure(spec Spec) error {
	switch {
	case s.init == nil:
		return errors.New("dispatch: the init function is nil")
	case slices.ContainsFunc(spec.Interceptors, func(f Interceptor) bool { return f == nil }):
		return errors.New("dispatch: an interceptor is nil")
	case spec.Queue < 0 || spec.Handlers < 0 || spec.Streams < 0 || spec.Idle < 0 || spec.RetryCache < 0:
		return errors.New("dispatch: Queue, Handlers, Streams, Idle and RetryCache cannot be negative; use 0 for the default")
	}
	spec.Queue = cmp.Or(spec.Queue, 16384)
	spec.Handlers = cmp.Or(spec.Handlers, 10000)
	spec.Streams = cmp.Or(spec.Streams, 16384)
	spec.Idle = cmp.Or(spec.Idle, time.Minute)
	spec.RetryCache = cmp.Or(spec.RetryCache, 32<<20)
	spec.Interceptors = slices.Clone(spec.Interceptors)
	s.spec = spec
	return nil
}

// startWith starts a service whose methods are known beforehand.
func (s *Service) startWith(parent actor.Parent, spec Spec, routes Routes) (*Service, error) {
	if err := s.configure(spec); err != nil {
		return nil, err
	}
	if err := s.declare(routes); err != nil {
		return nil, err
	}
	return s.start(parent, routes[0].sig.Protocol.Name+"#")
}

func (s *Service) start(parent actor.Parent, defaultName string) (*Service, error) {
	s.epoch = time.Now()
	s.waiters, s.draining, s.carryOver = make(chan *waiter, spareWaiters), make(chan struct{}), make(chan []*job, 1)
	s.streams, s.overdraft = make(transport.Slots, s.spec.Streams), transport.NewPool(localOverdraft)
	s.permits.init(s.spec.Queue)
	_, err := actor.Loop(parent, actor.Spec{
		Name:    cmp.Or(s.spec.Name, defaultName),
		Mailbox: 512,
		// Peers can make handlers crash, so no number of crashes may stop the service.
		Children: actor.Policy{Strategy: actor.Dynamic, MaxRestarts: -1, Backoff: -1},
	}, func(c *actor.Context[event]) (func(context.Context) error, error) {
		if s.ref != c.Self() {
			s.ref, s.Handle, s.deadLetters = c.Self(), c.Self().Handle, c.DeadLetters
		}
		return startDispatcher(s, c)
	})
	if err != nil {
		return nil, err
	}
	actor.Attach(s.Handle, s)
	return s, nil
}

// post gives the dispatcher an event, or settles it if the service has ended. It
// waits briefly at most, since the dispatcher runs no user code.
func (s *Service) post(what any) {
	if e := (event{is: what}); s.ref.Send(context.Background(), e) != nil {
		e.Undelivered()
	}
}

func (s *Service) closed() bool { return chans.IsClosed(s.draining) || chans.IsClosed(s.Done()) }

func (s *Service) unavailable(outcome Outcome) *Error {
	return Errorf(Unavailable, outcome, "the service %s has stopped, or is stopping", s.Path())
}
