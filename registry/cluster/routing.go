package cluster

import (
	"context"
	"strconv"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// view is what a router knows at one time. It never changes, so callers share it.
// It is only a hint: a node refuses a call that a stale view brings.
type view struct {
	stale   chan struct{} // closed when there is a newer view
	router  string        // the id of the actor's life, within which version counts
	version uint64
	store   string // the id of the store whose epochs these are
	service string // its Spec.Name
	places  *[shards]place
	node    *node  // this process's, if it has joined
	secret  secret // empty until a node of this process has read the store
	closing bool   // the router takes no more sends, and ends when it has none
	cutOff  bool   // this process's node or service has ended, and no other node answers
	last    bool   // this process's node is leaving and its server may have closed, and no other node stays or answers
	sending bool   // sends are queued, so calls must look for those of their key
	// trouble is why no node could be asked. If lasting is set, waiting will not mend it.
	trouble *dispatch.Error
	lasting bool
}

// strands reports that a shard's owner is leaving too, or has left, and that no node will follow it.
func (v *view) strands(shard int) bool {
	return v.last && v.node != nil && v.places[shard].Owner != v.node.id
}

// place is where one shard's calls go.
type place struct {
	route
	version uint64            // of the view in which the route last changed
	target  dispatch.Target   // nil if the shard has no owner that can be called
	headers map[string]string // those of an attempt that has no others
}

// routing is a router's actor. It merges the shard maps of its own node and of the
// others, and keeps a client for each owner.
type routing struct {
	*router
	c        *actor.Context[func(*routing)]
	current  *view
	peers    map[string]*peer // by node id
	seed     dispatch.Target  // any node that the source knows; nil for a node's router
	seeding  bool
	calls    numbering
	sends    sendQueues
	lostNode bool // a node of this process has ended
	hasHeir  bool // the store names a node that still takes shards
}

func startRouting(c *actor.Context[func(*routing)], r *router, seed func(actor.Parent) (dispatch.Target, error)) (_ actor.Receive[func(*routing)], err error) {
	s := &routing{
		router: r, c: c, current: &view{stale: make(chan struct{}), router: newID(), places: new([shards]place)},
		peers: make(map[string]*peer), calls: numbering{caller: newID(), inProgress: make(map[uint64]bool)},
	}
	s.sends = sendQueues{routing: s, byKey: make(map[string][]queuedSend)}
	c.Defer(func() { close(s.current.stale) })
	c.Defer(s.sends.abandon)
	c.OnShutdown(s.beginClose)
	if seed != nil {
		s.seed, err = seed(c)
		if err != nil {
			return nil, err
		}
		s.askSeed(0)
	}
	return func(_ context.Context, f func(*routing)) error {
		f(s)
		return nil
	}, nil
}

func (s *routing) endWith(service *dispatch.Service) {
	s.c.Watch(service, func(ctx context.Context, _ actor.Ended) error { return s.beginClose(ctx) })
}

func (s *routing) beginClose(context.Context) error {
	s.publish(func(v *view) { v.closing = true })
	s.checkTouch()
	return s.checkClosed()
}

func (s *routing) checkClosed() error {
	if s.current.closing && len(s.sends.byKey) == 0 {
		return actor.Done
	}
	return nil
}

// publish replaces the view with a changed copy.
func (s *routing) publish(change func(*view)) {
	next := *s.current
	next.stale = make(chan struct{})
	next.version++
	change(&next)
	close(s.current.stale)
	s.current = &next
}

func (s *routing) hearNode(n *node, secret secret, news shardMap, hasHeir bool) {
	if s.current.node != n {
		s.publish(func(v *view) { v.node, v.secret, v.cutOff, v.last = n, secret, false, false })
	}
	s.merge(news)
	s.hasHeir = hasHeir
	s.checkTouch()
}

func (s *routing) loseNode(n *node) {
	if s.current.node == n {
		s.publish(func(v *view) { v.node = nil })
	}
	s.lostNode = true
	s.sends.checkDrained()
	s.checkTouch()
}

// hearPeer takes another router's map, which may have news for this process's node.
func (s *routing) hearPeer(news shardMap) {
	if s.merge(news) && s.current.node != nil {
		chans.Offer(s.current.node.changed, struct{}{})
	}
}

// merge takes the routes whose epochs are later, and reports whether there were any.
func (s *routing) merge(news shardMap) bool {
	known := s.current.places
	if news.Store != s.current.store {
		known = new([shards]place)
	}
	var places *[shards]place
	evicted := make(map[string]bool)
	for _, r := range news.Routes {
		if r.Shard < 0 || r.Shard >= shards || r.Epoch <= known[r.Shard].Epoch {
			continue
		}
		if places == nil {
			places = new(*known)
		}
		headers := map[string]string{epochHeader: strconv.FormatUint(r.Epoch, 10)}
		places[r.Shard] = place{route: r, version: s.current.version + 1, target: s.targetOf(r), headers: headers}
		evicted[r.Evicted] = true
	}
	if places == nil {
		return false
	}
	s.publish(func(v *view) { v.store, v.service, v.places = news.Store, news.Service, places })
	if n := s.current.node; n != nil && evicted[n.id] {
		n.evict(errEvicted) // it may be cut from the store, and so not find out
	}
	s.dropPeers(evicted)
	return true
}

func (s *routing) targetOf(r route) dispatch.Target {
	switch n := s.current.node; {
	case n != nil && r.Owner == n.id:
		return s.host.local
	case r.Address == "":
		return nil
	case s.peers[r.Owner] == nil:
		s.addPeer(r)
	}
	return s.peers[r.Owner].target
}

// lastHeard returns a moment of a shard that has passed.
func (s *routing) lastHeard(shard int) moment {
	p := s.current.places[shard]
	heard := moment{Epoch: max(p.Epoch, 1)}
	if n := s.current.node; n != nil && p.Owner == n.id {
		heard.Clock = s.host.clock()
	} else if owner := s.peers[p.Owner]; owner != nil {
		heard.Clock = owner.clock
	}
	return heard
}

// background runs work on a task. Its context ends when the router stops.
func (s *routing) background(work func(context.Context)) {
	actor.Go(s.c.Scope, func(ctx context.Context) (struct{}, error) {
		work(ctx)
		return struct{}{}, nil
	}, func(context.Context, struct{}, error) error { return nil })
}
