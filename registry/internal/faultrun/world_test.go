package faultrun

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
)

const (
	registryAddress = "127.0.0.1:1"
	registryURL     = "stagecoach://" + registryAddress
	roomy           = 256 << 20 // a budget that never fills
)

// world is one run.
type world struct {
	ledger
	t       *testing.T
	kind    kind
	java    *javaSetup // nil unless the wire is one of Java's
	seed    uint64
	dice    *dice
	sockets bool // real ones, on real time
	// gentle runs close everything gracefully and break only the noisy cables, so
	// they may lose nothing.
	gentle      bool
	cablesOnly  bool // faults strike only connections, so nothing may be left in doubt
	expiring    bool // tokens soon expire
	secure      bool // every connection uses TLS
	budget      int
	peerTimeout time.Duration

	sys     *actor.System
	net     *network
	names   *part // the registry
	nodes   []*node
	parts   []*part // those that faults may end
	vandal  *part
	site    *site // nil unless there are callers over HTTP
	callers []*caller
	tasks   sync.WaitGroup
}

// node is a server and its services.
type node struct {
	services map[string]*part
	server   *part
	address  string
	binding  *part
}

func newWorld(t *testing.T, k kind, seed uint64, over medium, total tally) *world {
	d := newDice(seed, 0)
	w := &world{
		t: t, kind: k, seed: seed, dice: d, sockets: over != memory, gentle: d.oneIn(3), secure: d.oneIn(4),
		budget: pick(d, 64<<10, 1<<20, 2<<20, roomy), peerTimeout: pick(d, 50*time.Millisecond, 250*time.Millisecond),
		net: newNetwork(t, over, newDice(seed, 1)),
	}
	w.cablesOnly, w.expiring = !w.gentle && d.oneIn(3), !w.gentle && d.oneIn(4) && k == nativeKind
	if k == hadoopKind || k == hbaseKind {
		w.java = newJavaSetup(k, d)
	}
	w.owners, w.tally = map[string]int{}, total
	if w.sockets && w.gentle { // a busy machine must not pass for a dead peer
		w.peerTimeout = 10 * time.Second
	}
	w.sys = actor.NewSystem(actor.Config{Logger: new(zerolog.Nop()), Observe: w.observe})
	w.populate()
	return w
}

func (w *world) observe(e actor.Event) {
	switch letter, ok := e.Message.(dispatch.Letter); {
	case ok:
		w.deadLetter(letter, e.Err)
	case e.Kind == actor.Stuck, e.Kind == actor.Escalated, e.Kind == actor.Crashed && !errors.Is(e.Err, errPlanned):
		var stack []byte
		if p, ok := errors.AsType[*actor.PanicError](e.Err); ok {
			stack = p.Stack
		}
		w.violated("%s %s: %v\n%s", e.Path, e.Kind, e.Err, stack)
	}
}

// populate starts each part after those that it needs, so that a shutdown of the
// system ends it before them.
func (w *world) populate() {
	w.names = w.add("registry", true, func(p actor.Parent) member { return must(registry.Host(p, registry.HostConfig{})) })
	w.addServer(registryAddress, conn.ServerConfig{}, w.names)

	var addresses []string
	for i := range 2 {
		n, address := &node{services: map[string]*part{}}, fmt.Sprint("127.0.0.1:", 2+i)
		for _, name := range []string{pool, single, keyed} {
			n.services[name] = w.add("service", true, func(p actor.Parent) member { return w.startService(p, address, name) })
		}
		cfg := conn.ServerConfig{Budget: w.budget, Window: pick(w.dice, 1, 4, 64), MaxConnections: pick(w.dice, 6, 0)}
		offered := []*part{n.services[pool], n.services[single], n.services[keyed]}
		if w.java != nil {
			cfg.Wires, offered = []conn.Wire{w.java.wire}, []*part{n.services[w.java.service]}
		}
		n.server = w.addServer(address, cfg, offered...)
		n.address, n.binding = address, w.addBinding(address)
		w.nodes, addresses = append(w.nodes, n), append(addresses, address)
	}

	w.addCallers(caller{route: local, target: func(service string) dispatch.Target { return w.nodes[0].services[service].target(service) }})
	w.addClient(direct, addresses[0])
	w.addClient(direct, pick(w.dice, addresses...))
	w.vandal = w.addClient(noisy, addresses[0])
	cfg := registry.Config{Client: w.clientConfig(false), Balance: pick(w.dice, registry.LessLoaded, registry.RoundRobin, registry.ByKey)}
	w.byKey = cfg.Balance == registry.ByKey
	lookUp := func(p actor.Parent) member { return must(registry.Lookup(p, registryURL+"/"+protocol.Name, cfg)) }
	if w.java != nil { // the registry itself is on the native wire
		names := must(registry.Open(w.sys, registryURL, cfg.Client))
		cfg.Client.Wire = w.java.wire
		lookUp = func(p actor.Parent) member { return must(registry.LookupIn(p, names, protocol.Name, cfg)) }
	}
	proxy := w.add("proxy", false, lookUp)
	w.addCallers(caller{route: byName, target: proxy.target})
	if w.kind == webKind {
		w.addWeb(w.nodes[0])
	}
}

func (w *world) addServer(address string, cfg conn.ServerConfig, services ...*part) *part {
	cfg.Idle, cfg.PeerTimeout = pick(w.dice, 4*time.Millisecond, 30*time.Millisecond, time.Second), w.peerTimeout
	cfg.MaxAge = pick(w.dice, 20*time.Millisecond, 0)
	if w.expiring && address != registryAddress {
		tokens := new(expiries)
		cfg.Authenticate, cfg.Authorize = tokens.note, tokens.check
	}
	cfg.Lane = func(info dispatch.Info) dispatch.Lane { return info.Lane }
	if w.secure {
		cfg.TLS = serverTLS
	}
	server := w.add("server", false, func(p actor.Parent) member {
		var offered []*dispatch.Service
		for _, s := range services {
			offered = append(offered, s.get().(*dispatch.Service))
		}
		return w.net.serve(p, address, cfg, offered)
	})
	server.vacate = func() { w.net.point(address, "") }
	for _, s := range services {
		s.server = server
	}
	return server
}

// expiries has the token of each connection, which is the time at which it expires. All
// tokens prove the same identity, since order holds only within one.
type expiries struct{ byAddress sync.Map }

func (e *expiries) note(_ context.Context, peer dispatch.Peer, token string) (string, error) {
	expiry, err := time.Parse(time.RFC3339Nano, token)
	e.byAddress.Store(peer.Addr.String(), expiry)
	return "user", err
}

func (e *expiries) check(info dispatch.Info) error {
	if expiry, _ := e.byAddress.Load(info.Peer.Addr.String()); time.Now().After(expiry.(time.Time)) {
		return fmt.Errorf("%w: the token has expired", dispatch.Unauthenticated)
	}
	return nil
}

func (w *world) addBinding(address string) *part {
	reg := must(registry.Open(w.sys, registryURL, w.clientConfig(false)))
	return w.add("binding", false, func(p actor.Parent) member {
		return must(registry.Bind(context.Background(), p, reg, protocol.Name, address))
	})
}

func (w *world) clientConfig(noisy bool) conn.ClientConfig {
	// A TLS reader answers a corrupt record under its writer's mutex, and fake time
	// stands still while anything waits for a mutex.
	corrupts := noisy && (w.sockets || !w.secure)
	cfg := conn.ClientConfig{
		Dialer: w.net.dialer(corrupts), Attempts: pick(w.dice, 1, 3, 5), PeerTimeout: w.peerTimeout,
		Idle: pick(w.dice, 4*time.Millisecond, time.Second), MaxFrame: pick(w.dice, 0, 0, chunked+ticketSize),
	}
	if w.secure {
		cfg.TLS = clientTLS
	}
	if w.expiring {
		cfg.Token = func(context.Context) (string, error) {
			return time.Now().Add(40 * time.Millisecond).Format(time.RFC3339Nano), nil
		}
	}
	if noisy {
		cfg.PeerTimeout = 50 * time.Millisecond
	}
	return cfg
}

func (w *world) addClient(r route, address string) *part {
	cfg := w.clientConfig(r == noisy)
	if w.java != nil {
		cfg.Wire = w.java.wire
	}
	client := w.add("client", false, func(p actor.Parent) member { return must(conn.Dial(p, address, cfg)) })
	w.addCallers(caller{route: r, target: client.target})
	return client
}

// addCallers adds a few that are like c.
func (w *world) addCallers(c caller) {
	for range pick(w.dice, 1, 2, 6) {
		n := len(w.callers)
		c.world, c.name, c.dice = w, fmt.Sprint(c.route, " caller ", n), newDice(w.seed, uint64(100+n))
		w.callers = append(w.callers, new(c))
	}
}

func (w *world) run() {
	working, stopWork := context.WithCancel(context.Background())
	defer stopWork()
	var callers sync.WaitGroup
	for _, c := range w.callers {
		callers.Go(func() { c.work(working) })
	}
	w.storm()
	if w.dice.oneIn(2) { // else the end comes under load
		stopWork()
		callers.Wait()
		w.checkRecovery()
	}
	w.end("the system", w.sys, w.gentle || w.dice.oneIn(2))
	stopWork()
	callers.Wait()
	if w.site != nil {
		w.site.close()
	}
	w.tasks.Wait()
	assert.Zero(w.t, w.net.release(), "sockets that clients left open")

	w.with(func() {
		w.tally[fmt.Sprintf("runs over %v, TLS %v", w.net.medium, w.secure)]++
		w.audit(w.gentle && w.java == nil, w.cablesOnly) // on a Java wire, a call may cross a close
		if n := len(w.violations); n > 0 {
			w.t.Errorf("%d broken promises (gentle %v, budget %d):\n%s", n, w.gentle, w.budget, strings.Join(w.violations[:min(n, 8)], "\n"))
		}
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
