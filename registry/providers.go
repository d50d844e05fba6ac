package registry

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/hashing"
)

const (
	// A provider that has left keeps its client for absentGrace, in case its lease has
	// only lapsed: a second client would overtake the sends that wait in the first.
	absentGrace = 30 * time.Second
	maxAbsent   = 1024
)

type provider struct {
	// Fixed.
	address string
	hash    uint64
	client  *conn.Client  // nil if it is unusable
	load    chan struct{} // one token for each call in flight

	// Only the proxy's actor touches these.
	listed   bool // the source names it
	health   health
	err      error // why it is not healthy
	failures int
	failedAt time.Time
	probing  bool
	cancel   func() // ends its pause, its probe or its absence
}

func (p *provider) do(ctx context.Context, call *dispatch.Call) *dispatch.Error {
	p.load <- struct{}{}
	defer func() { <-p.load }()
	err, _ := errors.AsType[*dispatch.Error](p.client.Do(ctx, call)) // a client returns no other kind
	return err
}

// clientsPhase says how far a proxy's shutdown has come with its clients.
type clientsPhase uint8

const (
	clientsOpen clientsPhase = iota
	clientsClosing
	clientsClosed
)

// providerSet is a name's providers, with their clients and their health. The
// proxy's actor owns it.
type providerSet struct {
	c       *actor.Context[update]
	balance Balance
	cfg     conn.ClientConfig
	notify  func()

	listed    []*provider // sorted by address
	absent    map[string]*provider
	sourceErr error
	active    string // the address that Sticky uses

	ordersSends bool
	flushing    map[*provider]func() // each function cancels the flush

	clients clientsPhase
	closing int // clients whose Shutdown has not returned
}

func newProviderSet(c *actor.Context[update], balance Balance, cfg conn.ClientConfig, notify func()) *providerSet {
	return &providerSet{
		c: c, balance: balance, cfg: cfg, notify: notify,
		absent: make(map[string]*provider), flushing: make(map[*provider]func()),
		sourceErr: errNoAnswer,
	}
}

func (s *providerSet) view() *view {
	v := &view{stale: make(chan struct{}), preferred: make([]*provider, 0, len(s.listed)), ordersSends: s.ordersSends}
	var ejectedErr, unusableErr error
	for _, p := range s.listed {
		switch p.health {
		case healthy:
			v.preferred = append(v.preferred, p)
		case refusing:
			v.lastResort = append(v.lastResort, p)
		case ejected:
			v.ejected, ejectedErr = v.ejected+1, p.err
		case unusable:
			unusableErr = p.err
		}
	}
	v.why = cmp.Or(ejectedErr, unusableErr, s.sourceErr, errors.New("none is bound"))
	for p := range s.flushing {
		if !p.listed || p.health == ejected {
			v.flushing = append(v.flushing, p)
		}
	}
	if s.balance == Sticky && len(v.preferred) > 0 {
		i := position(v.preferred, s.active)
		inTurn := slices.Concat(v.preferred[i:], v.preferred[:i])
		v.preferred, v.lastResort = inTurn[:1], inTurn[1:]
	}
	return v
}

// changed follows each change to what view returns.
func (s *providerSet) changed() {
	if s.balance == Sticky {
		// If the active one is out of use, the next takes its place for good.
		if v := s.view(); v.hasProviders() {
			s.active = v.preferred[0].address
		}
	}
	s.notify()
}

// apply copies the list once, however many addresses the change has.
func (s *providerSet) apply(change Change, sourceErr error) {
	if len(s.listed) == 0 && len(change.Added) > 0 {
		s.active = change.Added[0]
	}
	merged, rest := make([]*provider, 0, len(s.listed)+len(change.Added)), s.listed
	for _, address := range slices.Sorted(slices.Values(change.Added)) {
		i := position(rest, address)
		merged = append(merged, rest[:i]...)
		merged = append(merged, s.join(address))
		rest = rest[i:]
	}
	merged = append(merged, rest...)
	for _, address := range change.Removed {
		s.leave(merged[position(merged, address)])
	}
	s.listed = slices.DeleteFunc(merged, func(p *provider) bool { return !p.listed })
	s.sourceErr = sourceErr
	s.changed()
}

func position(sorted []*provider, address string) int {
	i, _ := slices.BinarySearchFunc(sorted, address, func(p *provider, address string) int { return cmp.Compare(p.address, address) })
	return i
}

func (s *providerSet) join(address string) *provider {
	if p := s.absent[address]; p != nil {
		delete(s.absent, address)
		p.cancel()
		p.listed, p.health, p.err, p.probing = true, healthy, nil, false
		return p
	}
	p := &provider{address: address, hash: hashing.String(address), load: make(chan struct{}, math.MaxInt32), listed: true, cancel: func() {}}
	cfg := s.cfg
	cfg.Reroute = rerouteFrom(s.c.Self(), p)
	p.client, p.err = conn.Dial(s.c, address, cfg)
	if p.err != nil {
		p.health = unusable
	}
	if p.err != nil && !errors.Is(p.err, actor.ErrStopped) {
		s.c.Log().Warn().Err(p.err).Str("provider", address).Msg("cannot use a provider")
		p.err = dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%w", p.err)
	}
	return p
}

func (s *providerSet) leave(p *provider) {
	p.listed = false
	p.cancel()
	if p.health == unusable {
		return
	}
	if p.health != ejected { // else its ejection has seen to it
		s.startFlush(p)
	}
	if len(s.absent) >= maxAbsent {
		s.closeClient(p, dispatch.DefaultTimeout)
		return
	}
	s.absent[p.address] = p
	p.cancel = s.c.After(absentGrace, func(context.Context) error {
		delete(s.absent, p.address)
		s.closeClient(p, dispatch.DefaultTimeout)
		return nil
	})
}

// closeClient lets a provider's client finish what it has accepted.
func (s *providerSet) closeClient(p *provider, limit time.Duration) {
	s.closing++
	actor.Go(s.c.Scope, func(ctx context.Context) (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return struct{}{}, p.client.Shutdown(ctx)
	}, func(_ context.Context, _ struct{}, err error) error {
		if err != nil {
			s.c.Log().Warn().Err(err).Str("provider", p.address).Msg("calls to a provider that left did not finish")
		}
		s.closing--
		if s.closing == 0 && s.clients == clientsClosing {
			s.clients = clientsClosed
			s.changed()
		}
		return nil
	})
}

// closeClients closes every client, with no limit but that of the proxy's own Shutdown.
func (s *providerSet) closeClients() {
	for _, p := range slices.AppendSeq(slices.Clone(s.listed), maps.Values(s.absent)) {
		p.cancel()
		if p.health != unusable {
			s.closeClient(p, math.MaxInt64)
		}
	}
	clear(s.absent)
	s.clients = clientsClosing
	if s.closing == 0 {
		s.clients = clientsClosed
	}
}

// reopenClients gives each listed provider a new client, after closeClients.
func (s *providerSet) reopenClients() {
	s.clients = clientsOpen
	for _, p := range s.absent {
		p.cancel()
	}
	clear(s.absent)
	for i, old := range s.listed {
		old.cancel()
		old.listed = false
		p := s.join(old.address)
		if old.health == ejected && p.health == healthy {
			s.demote(p, ejected, old.err, s.probe)
		}
		s.listed[i] = p
	}
}
