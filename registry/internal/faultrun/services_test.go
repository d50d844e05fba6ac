package faultrun

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	protocol   = dispatch.Protocol{Name: "Trial", Version: 1}
	plain      = dispatch.NewMethod[[]byte, []byte](protocol, "plain")
	idempotent = dispatch.NewMethod[[]byte, []byte](protocol, "idempotent", dispatch.Idempotent)
	once       = dispatch.NewMethod[[]byte, []byte](protocol, "once", dispatch.AtMostOnce)
	later      = dispatch.NewMethod[[]byte, []byte](protocol, "later")
	laterOnce  = dispatch.NewMethod[[]byte, []byte](protocol, "laterOnce", dispatch.AtMostOnce)
	feed       = dispatch.NewStream[[]byte, []byte](protocol, "feed")
	echo       = dispatch.NewDuplex[[]byte, []byte](protocol, "echo")
)

// The names of each node's services.
const pool, single, keyed = "pool", "single", "keyed"

const (
	errGarbled = dispatch.Kind("faultrun.Garbled")
	errRefusal = dispatch.Kind("faultrun.Refusal")
)

// errPlanned is the cause of every crash that the run itself brings about.
var errPlanned = errors.New("a planned crash")

func (w *world) startService(parent actor.Parent, node, name string) *dispatch.Service {
	spec := dispatch.Spec{
		Name: name, Queue: pick(w.dice, 1, 4, 64), Handlers: pick(w.dice, 1, 2, 16),
		Idle: pick(w.dice, time.Millisecond, time.Second), RetryCache: pick(w.dice, 1<<10, 1<<20), StopTimeout: time.Minute,
	}
	var self atomic.Pointer[dispatch.Service]
	init := func(in *dispatch.Instance) (dispatch.Routes, error) {
		state := fmt.Sprintf("%s/%s/%q", node, name, in.Key())
		w.own(state, 1)
		in.Defer(func() {
			time.Sleep(pick(w.dice, 0, time.Millisecond)) // room for a second owner
			w.own(state, -1)
		})
		if name == keyed && !w.gentle && w.dice.oneIn(40) {
			return nil, errPlanned
		}
		h := &handlers{world: w, node: node, isActor: true, isKeyed: name == keyed, instance: in, self: self.Load()}
		h.sender = &caller{world: w, name: "the handler of " + state, route: passedOn}
		return h.routes(), nil
	}
	switch name {
	case pool:
		return must(dispatch.Pool(parent, spec, (&handlers{world: w, node: node}).routes()...))
	case single:
		return must(dispatch.Spawn(parent, spec, init))
	}
	self.Store(must(dispatch.Keyed(parent, spec, init, plain, idempotent, once, later, laterOnce, feed, echo)))
	return self.Load()
}

// handlers are those of a pool, or of one life of a service actor.
type handlers struct {
	*world
	node    string
	isActor bool
	isKeyed bool
	inHand  atomic.Int32

	// For a key only.
	instance *dispatch.Instance
	self     *dispatch.Service
	sender   *caller // of what it passes on
	ended    bool
}

func (h *handlers) routes() dispatch.Routes {
	if h.java != nil && !h.isKeyed {
		return h.protoRoutes()
	}
	routes := dispatch.Routes{
		plain.Handle(h.now), idempotent.Handle(h.now), once.Handle(h.now),
		later.HandleLater(h.later), laterOnce.HandleLater(h.later),
	}
	if h.kind == webKind && !h.isKeyed {
		routes = append(routes, h.protoRoutes()...)
	}
	if h.isActor {
		return append(routes, feed.HandleLater(h.feed), echo.HandleLater(h.echo))
	}
	return append(routes, feed.Handle(h.feed), echo.Handle(h.echo))
}

// begin enters a run in the ledger, and panics if the op says so.
func (h *handlers) begin(ctx context.Context, req []byte) (*op, error) {
	info, ticket := dispatch.InfoOf(ctx), req
	if len(req) == 0 {
		ticket, _ = hex.DecodeString(info.Headers["ticket"]) // a corrupted one names no op
	}
	o := h.find(ticket)
	if o == nil {
		return nil, errGarbled
	}
	h.with(func() {
		h.runs++
		o.runs = append(o.runs, run{h.runs, h.node, fmt.Sprint(info.Peer.Addr)})
	})
	h.expect(o.matches(req, request, o.size), o, "its request changed on the way")
	h.expect(info.Service == o.service && info.Key == o.key, o, "it reached the wrong actor")
	h.expect(info.Lane == o.lane, o, "it ran in the wrong lane")
	if deadline, ok := ctx.Deadline(); o.form != send && h.kind != hadoopKind {
		left := time.Until(deadline)
		h.expect(ok && (left <= o.timeout || h.sockets), o, "its deadline did not reach the handler")
		h.expect(left >= 0 || h.sockets, o, "it started after its deadline")
	}
	if h.ended {
		h.violated("it reached an actor that had ended itself: %v", o)
	}
	if o.passTo != "" && h.isKeyed {
		h.passOn(ctx, o)
	}
	if o.severs && info.Attempt == 0 && info.Peer.Addr != nil {
		h.net.cutFrom(info.Peer.Addr)
	}
	if o.conduct == panics {
		panic(errPlanned)
	}
	return o, nil
}

// passOn sends to a key of the handler's own service. That send is an op like any other.
func (h *handlers) passOn(ctx context.Context, cause *op) {
	o := &op{
		caller: h.sender, target: h.self, form: send, method: plain, service: keyed, key: cause.passTo,
		lane: cause.lane, conduct: pick(h.dice, answers, answers, dawdles), pause: cause.pause, size: 1,
		passTo: pick(h.dice, "", "", "", "c"), endsKey: h.dice.oneIn(8),
	}
	h.enter(o)
	start := time.Now()
	err := plain.Send(dispatch.WithLane(ctx, o.lane), dispatch.Key(h.self, o.key), o.body(request, o.size))
	h.with(func() { o.ended, o.err = true, err })
	if waited := time.Since(start); waited > 5*time.Second && !h.sockets {
		h.violated("a handler waited %v for its own service: %v", waited, cause)
	}
}

func (h *handlers) act(ctx context.Context, o *op) error {
	switch o.conduct {
	case dawdles:
		time.Sleep(o.pause)
	case fails: // neither the outcome inside nor the io.EOF must reach the caller
		return fmt.Errorf("%w: %w: %w", errRefusal, dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "an inner call"), io.EOF)
	case hangs:
		<-ctx.Done()
		prompt := h.java == nil && h.gentle && !h.sockets && h.budget == roomy && o.cancelAfter >= 0 && o.timeout == patient
		prompt = prompt || o.timeout == endless
		h.expect(!prompt || errors.Is(ctx.Err(), context.Canceled), o, "its cancellation did not reach the handler")
		return ctx.Err()
	}
	return nil
}

func (h *handlers) now(ctx context.Context, req []byte) ([]byte, error) {
	defer h.inHand.Add(-1)
	if h.inHand.Add(1) > 1 && h.isActor {
		h.violated("an actor of %s has two calls in hand", h.node)
	}
	o, err := h.begin(ctx, req)
	if err != nil {
		return nil, err
	}
	if o.endsKey && h.isKeyed {
		h.instance.End()
		h.ended = true
		h.with(func() { h.tally["keys that ended themselves"]++ })
	}
	return o.body(response, o.reply), h.act(ctx, o)
}

func (h *handlers) later(ctx context.Context, req []byte, reply actor.Reply[[]byte]) {
	o, err := h.begin(ctx, req)
	if err != nil {
		reply.Fail(err)
		return
	}
	h.tasks.Go(func() {
		if err := h.act(ctx, o); err != nil {
			reply.Fail(err)
		} else {
			reply.Send(o.body(response, o.reply))
		}
		reply.Fail(errGarbled) // only the first answer counts
	})
}

func (h *handlers) feed(ctx context.Context, req []byte, out *dispatch.Sender[[]byte]) error {
	return h.flow(ctx, req, out, func(o *op) error { return produce(ctx, o, out) })
}

func (h *handlers) echo(ctx context.Context, in *dispatch.Receiver[[]byte], out *dispatch.Sender[[]byte]) error {
	return h.flow(ctx, nil, out, func(o *op) error {
		return h.consume(ctx, o, in, func(item []byte) error { return out.Send(ctx, item) })
	})
}

// flow runs a stream, off the turn if there is one.
func (h *handlers) flow(ctx context.Context, req []byte, out *dispatch.Sender[[]byte], items func(*op) error) error {
	o, err := h.begin(ctx, req)
	if err != nil {
		return err
	}
	all := func() error {
		if err := items(o); err != nil {
			return err
		}
		return h.act(ctx, o)
	}
	if !h.isActor {
		return all()
	}
	h.tasks.Go(func() { out.Close(all()) })
	return nil
}

// sender and receiver are the ends of a stream, native or over HTTP.
type (
	sender interface {
		Send(context.Context, []byte) error
		Close(error)
	}
	receiver interface {
		Recv(context.Context) ([]byte, error)
		Release()
	}
)

func produce(ctx context.Context, o *op, out sender) error {
	for i := range o.items {
		if err := out.Send(ctx, o.body(i, o.reply)); err != nil {
			return err
		}
	}
	return nil
}

// consume reads a stream to its end. It releases two items in three, and looks at
// the others again last.
func (w *world) consume(ctx context.Context, o *op, in receiver, each func([]byte) error) error {
	kept := map[int][]byte{}
	defer func() {
		for i, item := range kept {
			w.expect(o.matches(item, i, o.reply), o, "an item changed after it arrived")
		}
	}()
	for i := 0; ; i++ {
		item, err := in.Recv(ctx)
		if errors.Is(err, io.EOF) {
			w.expect(err == io.EOF, o, "its stream failed, and the error matches io.EOF") //nolint:errorlint // Only the bare one is a clean end.
			w.expect(i == o.items, o, "its stream ended cleanly with items missing")
			return nil
		} else if err != nil {
			return err
		}
		w.expect(o.matches(item, i, o.reply), o, "an item is damaged or out of place")
		if err := each(item); err != nil {
			return err
		}
		if i%3 == 0 {
			kept[i] = item
		} else {
			in.Release()
		}
	}
}
