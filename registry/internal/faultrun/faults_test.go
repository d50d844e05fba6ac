package faultrun

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

// member is a service, a server, a client, a binding, a proxy, an HTTP server or the system.
type member interface {
	Stop(context.Context) error
	Shutdown(context.Context) error
	Done() <-chan struct{}
	Err() error
}

// part is a place in the tree whose member can be restarted, or ended and replaced.
type part struct {
	kind     string
	stateful bool // to end it loses what was sent to it, however gracefully
	start    func(actor.Parent) member
	parent   *actor.Supervisor
	fuse     actor.Ref[struct{}] // its crash restarts the member
	current  atomic.Pointer[member]
	server   *part  // that offers it, if it is a service
	vacate   func() // gives up a server's address
}

func (p *part) get() member                   { return *p.current.Load() }
func (p *part) target(string) dispatch.Target { return p.get().(dispatch.Target) }
func (p *part) renew()                        { p.current.Store(new(p.start(p.parent))) }

func (w *world) add(kind string, stateful bool, start func(actor.Parent) member) *part {
	p := &part{kind: kind, stateful: stateful, start: start, vacate: func() {}}
	p.parent = must(actor.Supervise(w.sys, actor.Spec{Name: kind + "#", Children: actor.Policy{Strategy: actor.OneForAll, MaxRestarts: -1, Backoff: -1}}))
	p.fuse = must(actor.Spawn(p.parent, actor.Spec{Name: "fuse"}, func(*actor.Context[struct{}]) (actor.Receive[struct{}], error) {
		return func(context.Context, struct{}) error { return errPlanned }, nil
	}))
	p.renew()
	w.parts = append(w.parts, p)
	return p
}

// storm strikes with one fault after another.
func (w *world) storm() {
	d := newDice(w.seed, 2)
	stallEnd := func() int64 { return time.Now().Add(d.upTo(3 * w.peerTimeout)).UnixNano() }
	for range pick(d, 4, 12, 24) {
		time.Sleep(d.upTo(12 * time.Millisecond))
		p, fault := pick(d, w.parts...), "shutdown"
		if w.cablesOnly {
			fault = pick(d, "cut", "cut", "cut in a write", "cut in a write", "stall reads", "stall writes", "half-open")
		} else if !w.gentle {
			fault = pick(d, "cut", "cut", "cut in a write", "cut in a write", "stall reads", "stall writes", "half-open", "restart", "restart", "stop", "shutdown")
		} else if p.stateful {
			continue
		}
		switch fault {
		case "cut":
			w.net.strike((*cable).cut)
		case "cut in a write":
			w.net.strike(func(c *cable) { c.fuse.Store(int64(1 + d.below(pick(d, 100, 20<<10)))) })
		case "stall reads":
			w.net.strike(func(c *cable) { c.deafTo.Store(stallEnd()) })
		case "stall writes":
			w.net.strike(func(c *cable) { c.mumTo.Store(stallEnd()) })
		case "half-open":
			w.net.strike(func(c *cable) { c.halfOpen.Store(true) })
		case "restart":
			if w.net.medium == unix && d.oneIn(2) { // few runs can do this, so those do it often
				p = pick(d, w.names.server, w.nodes[0].server, w.nodes[1].server)
			}
			if p.kind == "server" && w.net.medium != unix || p.kind == "HTTP server" { // one on a listener of ours cannot restart
				continue
			}
			w.with(func() { w.anyGone = true })
			_ = p.fuse.TrySend(struct{}{})
			fault += " " + p.kind
		default:
			w.replace(p, fault == "shutdown", d.upTo(5*time.Millisecond))
			fault += " " + p.kind
		}
		w.with(func() { w.tally["fault: "+fault]++ })
	}
}

// replace ends p's member, and starts another after a gap.
func (w *world) replace(p *part, graceful bool, gap time.Duration) {
	select {
	case <-p.get().Done():
		w.violated("a %s ended by itself: %v", p.kind, p.get().Err())
	default:
	}
	p.vacate()
	w.end(p.kind, p.get(), graceful)
	time.Sleep(gap)
	if p.renew(); p.server != nil {
		w.replace(p.server, graceful, 0)
	}
}

func (w *world) end(name string, m member, graceful bool) {
	w.with(func() { w.anyGone = true })
	end := m.Stop
	if graceful {
		end = m.Shutdown
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := end(ctx); err != nil {
		w.violated("%s did not end (graceful %v): %v", name, graceful, err)
	}
}
