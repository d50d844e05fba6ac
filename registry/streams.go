package registry

import (
	"context"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/transport"
)

// This file ends a stream when ByKey moves its key, since its actor would hear no more calls.

// actorKey names the actor of one key, wherever it lives.
type actorKey struct{ protocol, service, key string }

func actorKeyOf(call *dispatch.Call) actorKey {
	return actorKey{call.Method.Protocol.Name, call.Service, call.Key}
}

// keyedStream is an open stream that ByKey has routed.
type keyedStream struct {
	key  actorKey
	at   string // its provider's address
	home string // where its key hashes to; not at, if that provider refused it
	end  *transport.StreamEnd
}

// streamSet is a proxy's keyed streams. Its actor owns it.
type streamSet struct {
	byKey  map[actorKey]map[*keyedStream]struct{}
	strays int // streams that are not at home
}

func (set *streamSet) add(s *keyedStream) {
	if set.byKey == nil {
		set.byKey = make(map[actorKey]map[*keyedStream]struct{})
	}
	if set.byKey[s.key] == nil {
		set.byKey[s.key] = make(map[*keyedStream]struct{})
	}
	set.byKey[s.key][s] = struct{}{}
	if s.at != s.home {
		set.strays++
	}
}

func (set *streamSet) remove(s *keyedStream) {
	if _, ok := set.byKey[s.key][s]; !ok {
		return
	}
	delete(set.byKey[s.key], s)
	if len(set.byKey[s.key]) == 0 {
		delete(set.byKey, s.key)
	}
	if s.at != s.home {
		set.strays--
	}
}

// rehash ends the streams whose keys have another provider in v.
func (set *streamSet) rehash(v *view) {
	for key := range set.byKey {
		set.rehashKey(key, v)
	}
}

func (set *streamSet) rehashKey(key actorKey, v *view) {
	home := v.home(key.key)
	if home == nil { // with no provider at all, the key has not moved
		return
	}
	for s := range set.byKey[key] {
		switch home.address {
		case s.home:
		case s.at:
			s.home = s.at
			set.strays--
		default:
			set.end(s, home.address)
		}
	}
}

// servedAt ends a key's streams at every provider but the one that has just served it.
func (set *streamSet) servedAt(key actorKey, address string) {
	for s := range set.byKey[key] {
		if s.at != address {
			set.end(s, address)
		}
	}
}

func (set *streamSet) end(s *keyedStream, movedTo string) {
	set.remove(s)
	s.end.End(dispatch.Errorf(dispatch.Unavailable, dispatch.Unknown,
		"the key %.100q has moved from %s to %s; open the stream again", s.key.key, s.at, movedTo))
}

// updateStreams runs change, and tells callers if they must start or stop reporting
// where keys are served.
func (a *proxyActor) updateStreams(change func()) {
	change()
	if a.view != nil && a.view.strayStreams != (a.streams.strays > 0) {
		a.changed()
	}
}

// openKeyedStream opens a stream, and has the actor keep track of it until it ends.
func (p *Proxy) openKeyedStream(ctx context.Context, call *dispatch.Call) *dispatch.Error {
	at, v, err := p.deliver(ctx, call)
	if err != nil {
		return err
	}
	end := bridge.Stream(call)
	s := &keyedStream{key: actorKeyOf(call), at: at.address, home: v.home(call.Key).address, end: end}
	// These fail only as the proxy ends, and its streams with it.
	_, _ = p.ask(context.WithoutCancel(ctx), func(a *proxyActor) {
		a.updateStreams(func() {
			a.streams.add(s)
			a.streams.rehashKey(s.key, a.currentView())
		})
	})
	end.OnDone(func() {
		_ = p.ref.Send(context.Background(), func(a *proxyActor) {
			a.updateStreams(func() { a.streams.remove(s) })
		})
	})
	return nil
}

// servedAt reports a call that the hash alone does not account for.
func (p *Proxy) servedAt(ctx context.Context, call *dispatch.Call, at *provider) {
	key := actorKeyOf(call)
	_ = p.ref.Send(context.WithoutCancel(ctx), func(a *proxyActor) { // fails only as the proxy ends
		a.updateStreams(func() { a.streams.servedAt(key, at.address) })
	})
}
