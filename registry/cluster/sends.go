package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/chans"
)

// maxQueuedSends bounds the sends from a router's own process. Beyond it, senders wait.
// Those that it forwards stay in their server's budget.
const maxQueuedSends = 4096

// maxSendsAhead is how many sends to its key a sender may leave in the queue. A Shutdown,
// or the sender's next call, must have time to wait for them all.
const maxSendsAhead = 256

// queuedSend is a send, or else a waiter for the sends before it.
type queuedSend struct {
	call    *dispatch.Call
	request []byte
	origin  origin                // of one that is forwarded
	end     func(*routing, error) // takes its result
	reached func()
	fromKey bool // a key's handler or timer made it
	chained bool // it was made in the handling of another queued send
	carried bool // a task has it
}

// carrierKey marks the context of a call that carries queued sends. Its value is their router.
type carrierKey struct{}

// send queues a send. It travels as a call, so that the next of its key can wait for it
// while the key moves.
func (r *router) send(ctx context.Context, call *dispatch.Call) error {
	request, err := encodeRequest(call)
	if err != nil {
		return err
	}
	fromKey := ctx.Value(turnKey{}) != nil
	if !fromKey { // the queue may be waiting for the key that sends
		if err := r.awaitRoom(ctx, call.Key); err != nil {
			return err
		}
	}
	select {
	case r.queued <- struct{}{}:
	case <-r.ref.Done():
		return r.stopped()
	case <-ctx.Done():
		return bridge.ContextError(ctx, dispatch.NotRun)
	}
	send := queuedSend{call: &dispatch.Call{Method: call.Method, Key: call.Key, Headers: call.Headers, Lane: call.Lane}, request: request}
	send.fromKey, send.chained = fromKey, ctx.Value(carrierKey{}) == r
	send.end = func(s *routing, err error) {
		if err != nil && dispatch.OutcomeOf(err) != dispatch.Failed {
			s.c.DeadLetters(err, send.letter())
		}
		<-r.queued
	}
	err = r.enqueue(send)
	if err != nil {
		<-r.queued
	}
	return err
}

func (r *router) enqueue(send queuedSend) error {
	return r.run(func(s *routing) error {
		if s.current.closing || !s.sends.takes(send) {
			return actor.ErrStopped
		}
		s.sends.add(send)
		return nil
	})
}

// hasSends reports whether sends are queued for key.
func (r *router) hasSends(key string) bool {
	v, err := r.view(context.Background())
	if err != nil || !v.sending {
		return false
	}
	queued, _ := ask(context.Background(), r, func(s *routing, reply actor.Reply[bool]) {
		reply.Send(len(s.sends.byKey[key]) > 0)
	})
	return queued
}

// awaitSends waits for the sends that are now queued for key, or for every key if it is empty.
func (r *router) awaitSends(ctx context.Context, key string) error {
	_, err := ask(ctx, r, func(s *routing, reply actor.Reply[struct{}]) {
		s.sends.await(key, func() { reply.Send(struct{}{}) })
	})
	return err
}

// drainSends refuses new senders, and waits for the queued sends and for those that they lead to.
// It waits only while they may need the keys of this process.
func (r *router) drainSends(ctx context.Context) {
	_, _ = ask(ctx, r, func(s *routing, reply actor.Reply[struct{}]) { // it fails only if one side has stopped
		s.sends.beginDrain()
		s.sends.drained = append(s.sends.drained, reply)
		s.sends.checkDrained()
	})
}

// awaitRoom waits until fewer than maxSendsAhead of the sends now queued for key are left.
func (r *router) awaitRoom(ctx context.Context, key string) error {
	_, err := ask(ctx, r, func(s *routing, reply actor.Reply[struct{}]) {
		s.sends.awaitRoom(key, func() { reply.Send(struct{}{}) })
	})
	return err
}

// sendQueues belongs to a router's actor. The first sends of each key are on their way.
type sendQueues struct {
	*routing
	byKey    map[string][]queuedSend
	draining bool
	overdue  bool                    // the drain no longer waits for what calls and timers go on sending
	drained  []actor.Reply[struct{}] // those who wait for the drain
}

// beginDrain sets a limit, since keys still take calls and could keep the queues from ever running empty.
func (q *sendQueues) beginDrain() {
	if q.draining {
		return
	}
	q.draining = true
	q.await("", func() {
		q.c.After(q.host.drainTimeout, func(context.Context) error {
			q.overdue = true
			q.checkDrained()
			return nil
		})
	})
}

// takes is false in a drain, except for a send that a server has accepted, and for a key's
// send that another node can run or that the drain will wait for.
func (q *sendQueues) takes(send queuedSend) bool {
	if !q.draining || send.origin != nil {
		return true
	}
	awaited := len(q.byKey) > 0 && (send.chained || !q.overdue)
	return send.fromKey && (awaited || q.inTouch())
}

func (q *sendQueues) checkDrained() {
	leftToOthers := q.current.node == nil || q.overdue && q.inTouch()
	if len(q.byKey) > 0 && !leftToOthers {
		return
	}
	for _, reply := range q.drained {
		reply.Send(struct{}{})
	}
	q.drained = nil
}

func (q *sendQueues) add(send queuedSend) {
	key := send.call.Key
	q.byKey[key] = append(q.byKey[key], send)
	if !q.current.sending {
		q.publish(func(v *view) { v.sending = true })
		q.checkQuiet()
	}
	if len(q.byKey[key]) == 1 {
		q.carry(key)
	}
}

// checkQuiet lets calls take the short way again once no sends are left.
func (q *sendQueues) checkQuiet() {
	q.c.After(100*time.Millisecond, func(context.Context) error {
		if len(q.byKey) > 0 {
			q.checkQuiet()
		} else {
			q.publish(func(v *view) { v.sending = false })
		}
		return nil
	})
}

func (q *sendQueues) await(key string, reached func()) {
	left := 1
	countDown := func() {
		left--
		if left == 0 {
			reached()
		}
	}
	wait := func(key string) {
		left++
		q.byKey[key] = append(q.byKey[key], queuedSend{reached: countDown})
	}
	if key == "" {
		for key := range q.byKey {
			wait(key)
		}
	} else if len(q.byKey[key]) > 0 {
		wait(key)
	}
	countDown()
}

func (q *sendQueues) awaitRoom(key string, reached func()) {
	queue := q.byKey[key]
	if len(queue) < maxSendsAhead {
		reached()
		return
	}
	q.byKey[key] = slices.Insert(queue, len(queue)-maxSendsAhead+1, queuedSend{reached: reached})
}

// carry gives a task the key's first sends.
func (q *sendQueues) carry(key string) {
	var sends []queuedSend
	queue := q.byKey[key]
	for i := 0; i < len(queue) && len(sends) < maxGroup; i++ {
		if queue[i].call != nil {
			queue[i].carried = true
			sends = append(sends, queue[i])
		}
	}
	r := q.router
	actor.Go(q.c.Scope, func(ctx context.Context) ([]error, error) {
		return r.deliverSends(context.WithValue(ctx, carrierKey{}, r), sends), nil
	}, func(_ context.Context, results []error, _ error) error {
		for _, err := range results {
			q.finishFirst(key, err)
		}
		if len(q.byKey[key]) == 0 {
			delete(q.byKey, key)
		} else {
			q.carry(key)
		}
		q.checkDrained()
		return q.checkClosed()
	})
}

// finishFirst ends a key's first send, and lets the waiters behind it go.
func (q *sendQueues) finishFirst(key string, err error) {
	queue := q.byKey[key]
	if dispatch.OutcomeOf(err) == dispatch.Failed {
		q.c.Log().Warn().Stringer("method", queue[0].call.Method).Err(err).Msg("a one-way call failed")
	}
	queue[0].end(q.routing, err)
	queue[0] = queuedSend{}
	queue = queue[1:]
	for len(queue) > 0 && queue[0].reached != nil {
		queue[0].reached()
		queue = queue[1:]
	}
	q.byKey[key] = queue
}

// abandon reports the sends that are left when the actor ends.
func (q *sendQueues) abandon() {
	for _, queue := range q.byKey {
		for _, send := range slices.DeleteFunc(queue, func(s queuedSend) bool { return s.call == nil }) {
			err := q.stopped()
			if send.carried {
				err.Outcome = dispatch.Unknown
			}
			send.end(q.routing, err)
		}
	}
}

func (s queuedSend) letter() dispatch.Letter {
	return dispatch.Letter{Method: s.call.Method, Key: s.call.Key, Request: s.request}
}

// deliverSend outwaits an overload, since a send is never shed.
func (r *router) deliverSend(ctx context.Context, send queuedSend) error {
	target := targetFunc(func(ctx context.Context, call *dispatch.Call) error {
		v, err := r.view(ctx)
		if err != nil {
			return err
		}
		return r.deliver(ctx, call, send.origin, v)
	})
	for {
		err := callEncoded(ctx, target, send.call, send.request)
		shed := errors.Is(err, dispatch.Overloaded) && dispatch.OutcomeOf(err) == dispatch.NotRun
		if !shed || !chans.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}
