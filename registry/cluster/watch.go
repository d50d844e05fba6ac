package cluster

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// This file holds how routers learn the shard map. Each keeps one call open to every
// owner, which answers when its own map changes. So a hand-over is known at once, and
// so is the death of a process.

// watchPeriod is the longest that a node holds a watch.
const watchPeriod = time.Second

// route is one entry of the shard map.
type route struct {
	Shard   int
	Epoch   uint64
	Owner   string `cbor:",omitempty"`
	Address string `cbor:",omitempty"`
	Evicted string `cbor:",omitempty"`
}

// position is how far a watcher has read one router's views.
type position struct {
	Router  string
	Version uint64
}

// shardMap has the routes that changed after a position.
type shardMap struct {
	Position position
	Store    string
	Service  string
	Routes   []route
	// Node is the id of the node that answers, and Clock its clock.
	Node  string
	Clock int64
}

func watchMethod(name string) dispatch.Method[position, shardMap] {
	return dispatch.NewMethod[position, shardMap](dispatch.Protocol{Name: name + ".cluster", Version: 1}, "watch")
}

// serveWatch answers a watch. A node that has left tells its last news and then
// refuses, so that no watch holds up its server's shutdown.
func (r *router) serveWatch(ctx context.Context, from position) (shardMap, error) {
	timeout := time.After(watchPeriod)
	for expired := false; ; {
		v, err := r.view(ctx)
		if err != nil {
			return shardMap{}, err
		}
		news := v.since(from)
		left := v.node == nil || chans.IsClosed(v.node.staying)
		switch {
		case left && len(news.Routes) == 0:
			return shardMap{}, dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "this server's %s is not in its cluster; it has not joined, or has left", r.name)
		case len(news.Routes) > 0 || expired:
			news.Clock = r.host.clock()
			return news, nil
		}
		select {
		case <-v.stale:
		case <-timeout:
			expired = true
		case <-ctx.Done():
			return shardMap{}, ctx.Err()
		}
	}
}

func (v *view) since(from position) shardMap {
	news := shardMap{Position: position{v.router, v.version}, Store: v.store, Service: v.service}
	if v.node != nil {
		news.Node = v.node.id
	}
	if from.Router != v.router {
		from.Version = 0
	}
	for i := range v.places {
		if v.places[i].version > from.Version {
			news.Routes = append(news.Routes, v.places[i].route)
		}
	}
	return news
}

// peer is another node that owns shards.
type peer struct {
	id       string
	target   dispatch.Target
	client   *conn.Client // nil if the address cannot be dialled
	position position
	clock    int64 // its own, as last heard
	failures int   // watches in a row
	cancel   func()
	// deadIfRefused is set once it has answered, or if it was in the router's first map and so
	// may be a predecessor. Else its address may be wrong or blocked, and nodes that took that
	// for death would evict each other without end.
	deadIfRefused bool
}

func (s *routing) addPeer(r route) {
	p := &peer{id: r.Owner, cancel: func() {}, deadIfRefused: s.current.store == ""}
	s.peers[p.id] = p
	client, err := conn.Dial(s.c, r.Address, s.client)
	if err != nil {
		refusal := dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the key is on another node: %w", err)
		p.target = targetFunc(func(context.Context, *dispatch.Call) error { return refusal })
		return
	}
	p.target, p.client = client, client
	s.watchPeer(p)
}

// dropPeers ends the clients of nodes that own nothing. Calls to one that was evicted are
// abandoned, since it may be frozen; one that handed its shards over still answers them.
func (s *routing) dropPeers(evicted map[string]bool) {
	owners := make(map[string]bool)
	for i := range s.current.places {
		owners[s.current.places[i].Owner] = true
	}
	for id, p := range s.peers {
		if owners[id] {
			continue
		}
		delete(s.peers, id)
		p.cancel()
		if p.client == nil {
			continue
		}
		end := p.client.Shutdown
		if evicted[id] {
			end = p.client.Stop
		}
		s.background(func(ctx context.Context) { _ = end(context.WithoutCancel(ctx)) }) // its calls report their own failures
	}
	s.checkTouch()
}

// watch calls target after a pause that grows with the failures so far.
func (s *routing) watch(target dispatch.Target, from position, failures int, then func(shardMap, error)) (cancel func()) {
	return actor.Go(s.c.Scope, func(ctx context.Context) (shardMap, error) {
		if failures > 1 {
			chans.Sleep(ctx, retry.Backoff(min(failures-2, 4)))
		}
		ctx, cancel := context.WithTimeout(ctx, 2*watchPeriod)
		defer cancel()
		return s.watchMethod.Call(ctx, target, from)
	}, func(ctx context.Context, news shardMap, err error) error {
		if ctx.Err() == nil {
			then(news, err)
		}
		return nil
	})
}

func (s *routing) watchPeer(p *peer) {
	p.cancel = s.watch(p.target, p.position, p.failures, func(news shardMap, err error) {
		if err != nil {
			p.failures++
		} else {
			p.failures, p.position = 0, news.Position
		}
		if news.Node == p.id {
			p.clock, p.deadIfRefused = news.Clock, true
		}
		s.watchPeer(p)
		if n := s.current.node; n != nil && p.deadIfRefused && connectionRefused(err) {
			chans.Offer(n.refused, p.id)
		}
		s.hearPeer(news)
		s.checkTouch()
	})
}

func connectionRefused(err error) bool {
	const onWindows = syscall.Errno(10061)
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, onWindows)
}

func (s *routing) inTouch() bool {
	for _, p := range s.peers {
		if p.client != nil && p.failures == 0 {
			return true
		}
	}
	return false
}

// checkTouch acts on whether any known node answers. If none does, a Proxy turns to its source.
func (s *routing) checkTouch() {
	if s.seed != nil {
		if !s.seeding && !s.inTouch() {
			s.askSeed(0)
		}
		return
	}
	n, alone := s.current.node, !s.inTouch()
	cutOff := alone && (s.current.closing || s.lostNode && n == nil)
	last := alone && !s.hasHeir && n != nil && chans.IsClosed(n.staying)
	if cutOff != s.current.cutOff || last != s.current.last {
		s.publish(func(v *view) { v.cutOff, v.last = cutOff, last })
	}
}

func (s *routing) askSeed(tries int) {
	s.seeding = true
	s.watch(s.seed, position{}, tries, func(news shardMap, err error) {
		trouble, _ := errors.AsType[*dispatch.Error](err)
		if trouble != nil {
			trouble = dispatch.Errorf(trouble.Code, dispatch.NotRun, "asking for the shard map: %s", trouble.Message)
		}
		s.publish(func(v *view) { v.trouble, v.lasting = trouble, trouble != nil && lasting(trouble.Code) })
		s.hearPeer(news)
		s.seeding = !s.inTouch()
		if s.seeding {
			s.askSeed(tries + 1)
		}
	})
}

// lasting reports a failure that only a change of configuration can mend.
func lasting(code dispatch.Code) bool {
	switch code {
	case dispatch.Invalid, dispatch.Unauthenticated, dispatch.Denied, dispatch.UnknownService, dispatch.UnknownVersion:
		return true
	}
	return false
}
