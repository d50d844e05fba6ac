package registry

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	// A provider that has left keeps its client for absence, in case its lease has
	// only lapsed: a second client would overtake the sends that wait in the first.
	absence   = 30 * time.Second
	maxAbsent = 1024
)

type provider struct {
	// Fixed.
	address string
	hash    uint64
	client  *conn.Client
	load    chan struct{} // one token for each call in flight

	// Only the roster touches these.
	listed   bool // among its providers
	health   health
	err      error // why it is not healthy
	failures int
	failedAt time.Time
	probing  bool
	cancel   func() // ends its pause, its probe or its absence
}

// view is the providers at one moment. It never changes.
type view struct {
	healthy, refusing []*provider
	ejected           int
	why               error         // there may be nobody to call
	stale             chan struct{} // closed when there is a newer view
}

// news is a message to the roster, from a caller or else from the watch.
type news struct {
	provider *provider // has failed a call
	failure  *dispatch.Error
	ask      *actor.Reply[*view] // for the view after that

	change    Change
	sourceErr error
}

// roster is a proxy's actor. It owns the providers and their health.
type roster struct {
	c         *actor.Context[news]
	cfg       conn.ClientConfig
	providers []*provider // by address
	absent    map[string]*provider
	sourceErr error
	view      *view // nil until somebody asks
}

func startRoster(c *actor.Context[news], open func(actor.Parent) (Source, error), name string, cfg conn.ClientConfig) (actor.Receive[news], error) {
	r := &roster{
		c: c, cfg: cfg, absent: make(map[string]*provider),
		sourceErr: errors.New("the registry has not answered"),
	}
	c.Defer(r.changed)
	names, err := actor.Supervise(c, actor.Spec{Name: "names"}) // stops the watch before its source
	if err != nil {
		return nil, err
	}
	source, err := open(names)
	if err != nil {
		return nil, err
	}
	self := c.Self()
	_, err = Watch(names, source, name, func(ctx context.Context, change Change, err error) {
		_ = self.Send(ctx, news{change: change, sourceErr: err}) // fails only as the proxy ends
	})
	return r.receive, err
}

func (r *roster) receive(_ context.Context, m news) error {
	switch p := m.provider; {
	case p == nil && m.ask == nil:
		r.apply(m.change, m.sourceErr)
	case p != nil && p.listed:
		r.onFailure(p, m.failure)
	}
	if m.ask != nil {
		m.ask.Send(r.current())
	}
	return nil
}

func (r *roster) changed() {
	if r.view != nil {
		close(r.view.stale)
		r.view = nil
	}
}

func (r *roster) current() *view {
	if r.view != nil {
		return r.view
	}
	v := &view{healthy: make([]*provider, 0, len(r.providers)), stale: make(chan struct{})}
	var ejectedErr, unusableErr error
	for _, p := range r.providers {
		switch p.health {
		case healthy:
			v.healthy = append(v.healthy, p)
		case refusing:
			v.refusing = append(v.refusing, p)
		case ejected:
			v.ejected, ejectedErr = v.ejected+1, p.err
		case unusable:
			unusableErr = p.err
		}
	}
	v.why = cmp.Or(ejectedErr, unusableErr, r.sourceErr, errors.New("none is bound"))
	r.view = v
	return v
}

// apply copies the list once, however many addresses the change has.
func (r *roster) apply(change Change, sourceErr error) {
	merged, rest := make([]*provider, 0, len(r.providers)+len(change.Added)), r.providers
	for _, address := range slices.Sorted(slices.Values(change.Added)) {
		i, p := position(rest, address), r.join(address)
		p.listed = true
		merged, rest = append(append(merged, rest[:i]...), p), rest[i:]
	}
	merged = append(merged, rest...)
	for _, address := range change.Removed {
		r.leave(merged[position(merged, address)])
	}
	r.providers = slices.DeleteFunc(merged, func(p *provider) bool { return !p.listed })
	r.sourceErr = sourceErr
	r.changed()
}

func position(sorted []*provider, address string) int {
	i, _ := slices.BinarySearchFunc(sorted, address, func(p *provider, address string) int { return cmp.Compare(p.address, address) })
	return i
}

func (r *roster) join(address string) *provider {
	if p := r.absent[address]; p != nil {
		delete(r.absent, address)
		p.cancel()
		r.restore(p)
		return p
	}
	p := &provider{address: address, hash: hash(address), load: make(chan struct{}, math.MaxInt32), cancel: func() {}}
	if p.client, p.err = conn.Dial(r.c, address, r.cfg); p.err != nil && !errors.Is(p.err, actor.ErrStopped) {
		r.c.Log().Warn().Err(p.err).Str("provider", address).Msg("cannot use a provider")
		p.err = dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%w", p.err)
	}
	if p.err != nil {
		p.health = unusable
	}
	return p
}

func (r *roster) leave(p *provider) {
	p.listed = false
	switch p.cancel(); {
	case p.health == unusable:
	case len(r.absent) >= maxAbsent:
		r.dismiss(p.client)
	default:
		r.absent[p.address] = p
		p.cancel = r.c.After(absence, func(context.Context) error {
			delete(r.absent, p.address)
			r.dismiss(p.client)
			return nil
		})
	}
}

// dismiss lets a client finish what it has accepted. That takes an actor, since the
// roster's own tasks would be cut short by the proxy's Shutdown.
func (r *roster) dismiss(client *conn.Client) {
	spec := actor.Spec{Name: "dismissal#", Mailbox: 1, Restart: actor.Temporary}
	_, _ = actor.Spawn(r.c, spec, func(c *actor.Context[struct{}]) (actor.Receive[struct{}], error) { // fails only as the proxy ends
		c.OnShutdown(func(context.Context) error { return nil })
		actor.Go(c.Scope, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, client.Shutdown(ctx)
		}, func(_ context.Context, _ struct{}, err error) error {
			if err != nil {
				c.Log().Warn().Err(err).Msg("calls to a provider that left did not finish")
			}
			return actor.Done
		})
		return func(context.Context, struct{}) error { return nil }, nil
	})
}
