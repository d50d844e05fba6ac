package actor

import (
	"os"
	"reflect"
	"time"

	"github.com/rs/zerolog"
)

// Config describes a system. The zero value works.
type Config struct {
	// Logger gets crashes and warnings, each with the actor's path. By default
	// they go to standard error. It is called, hooks and all, on a goroutine of the
	// system's. If it falls 65,536 lines or 32 MiB behind, later lines are dropped and
	// the log says how many. An ending system waits up to 5 s for the last ones.
	Logger *zerolog.Logger
	// Observe sees every Event, one at a time and in order, on a goroutine of the
	// system's. If it falls 65,536 events behind, later ones are dropped and the
	// log says how many. Its panic is logged.
	Observe func(Event)
	// Children is how the system restarts its children. Unless MaxRestarts or Window
	// is set, it never gives up on one. With a limit, a child that passes it ends the
	// system, and Err says why.
	Children Policy
}

// Parent is a place in the tree: a *System, a *Supervisor, or the Scope or
// Context of a running actor.
type Parent interface {
	place() (*node, *incarnation)
}

// placeOf returns a nil node for a parent that is nil or zero, and an incarnation
// only for an actor.
func placeOf(parent Parent) (n *node, in *incarnation) {
	if parent == nil || reflect.ValueOf(parent).IsZero() {
		return nil, nil
	}
	return parent.place()
}

// System is the root supervisor.
type System struct {
	Handle
}

// NewSystem returns a running system. If the configuration is wrong, the system
// has already ended: Err, and every attempt to spawn in it, name the mistake.
func NewSystem(cfg Config) *System {
	log := zerolog.New(os.Stderr).Level(zerolog.WarnLevel).With().Timestamp().Logger()
	if cfg.Logger != nil {
		log = *cfg.Logger
	}
	if cfg.Children.MaxRestarts == 0 && cfg.Children.Window == 0 {
		cfg.Children.MaxRestarts = -1
	}
	root, err := newNode(Spec{Restart: Temporary, Children: cfg.Children})
	if err != nil {
		cfg.Observe = nil
	}
	loop := &supervisorLoop{
		root:     root,
		log:      newEventLog(log, cfg.Observe),
		requests: make(chan func(*tree), 256),
		gone:     make(chan struct{}),
	}
	root.loop, root.path, root.state = loop, "/", Running
	t := &tree{loop: loop, clock: newAlarmClock(loop), startTime: time.Now()}
	if err != nil {
		root.cause = err
		t.halt(root, stop)
		defer func() { <-root.done }()
	}
	go loop.run(t)
	return &System{Handle{root}}
}

func (s *System) place() (*node, *incarnation) { return s.node, nil } //nolint:unparam // Parent sets the signature.

// Supervisor groups children under one Policy. When it fails and its own parent
// restarts it, its children restart with it and their refs stay good.
type Supervisor struct {
	Handle
}

// Supervise starts a supervisor with no children. spec.Children is its policy.
func Supervise(parent Parent, spec Spec) (*Supervisor, error) {
	n, err := newNode(spec)
	if err == nil {
		err = n.joinTree(parent)
	}
	if err != nil {
		return nil, err
	}
	return &Supervisor{Handle{n}}, nil
}

func (s *Supervisor) place() (*node, *incarnation) { return s.node, nil } //nolint:unparam // Parent sets the signature.
