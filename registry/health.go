package registry

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// This file holds the rules for ejecting providers and taking them back.

// failureMemory is how long a provider must do well for its past failures not to count.
const failureMemory = 5 * time.Second

type health uint8

const (
	healthy  health = iota
	refusing        // it answers, but is standing by, stopping or overloaded: a last resort
	ejected         // it gets no calls until it answers a probe
	unusable        // conn.Dial refuses its address
)

func (s *providerSet) onFailure(p *provider, err *dispatch.Error) {
	switch {
	case !p.listed, p.health == ejected:
	case err.Code == dispatch.DeadlineExceeded: // which may be nobody's fault
		if p.health == healthy && !p.probing {
			s.probe(p)
		}
	case err.Code == dispatch.Unavailable && isLocal(err):
		s.eject(p, err)
	case s.balance == Sticky:
		if p.address == s.active {
			next := (position(s.listed, p.address) + 1) % len(s.listed)
			s.active = s.listed[next].address
			s.changed()
		}
	case p.health == healthy:
		s.demote(p, refusing, err, s.restore)
		s.changed()
	}
}

func (s *providerSet) eject(p *provider, err *dispatch.Error) {
	if p.health != ejected {
		s.c.Log().Info().Err(err).Str("provider", p.address).Msg("ejected a provider")
		if !neverConnected(err) {
			s.startFlush(p)
		}
	}
	isNews := p.health != ejected || p.err.Error() != err.Error()
	s.demote(p, ejected, err, s.probe)
	if isNews {
		s.changed()
	}
}

// demote runs then after a pause that grows with each failure.
func (s *providerSet) demote(p *provider, to health, err error, then func(*provider)) {
	if p.health == healthy && time.Since(p.failedAt) > failureMemory {
		p.failures = 0
	}
	p.cancel()
	p.cancel = s.c.After(retry.Backoff(p.failures), func(context.Context) error {
		then(p)
		return nil
	})
	p.health, p.err, p.probing, p.failedAt = to, err, false, time.Now()
	p.failures++
}

func (s *providerSet) restore(p *provider) {
	before := p.health
	p.health, p.err, p.probing = healthy, nil, false
	if before != healthy {
		s.changed()
	}
}

func (s *providerSet) peerTimeout() time.Duration { return cmp.Or(s.cfg.PeerTimeout, 5*time.Second) }

func (s *providerSet) probe(p *provider) {
	p.probing = true
	wire, limit := s.cfg.Wire, s.peerTimeout()
	p.cancel = actor.Go(s.c.Scope, func(ctx context.Context) (*dispatch.Error, error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return sendProbe(ctx, wire, p.client), nil
	}, func(_ context.Context, silence *dispatch.Error, _ error) error {
		if silence != nil {
			s.eject(p, silence)
		} else {
			s.restore(p)
		}
		return nil
	})
}

// probeMethod exists on no server. A server that says so is alive.
var probeMethod = dispatch.NewMethod[[]byte, []byte](dispatch.Protocol{Name: "stagecoach.Probe", Version: 1}, "probe")

// javaWire is Hadoop's or HBase's wire. Neither can carry probeMethod, so each has its own.
type javaWire interface {
	Probe(ctx context.Context, server dispatch.Target) error
}

// sendProbe returns nil if the server answers, and otherwise why it did not.
func sendProbe(ctx context.Context, wire conn.Wire, client *conn.Client) *dispatch.Error {
	var err error
	if w, ok := wire.(javaWire); ok {
		err = w.Probe(ctx, client)
	} else {
		_, err = probeMethod.Call(ctx, client, nil)
	}
	e, failed := errors.AsType[*dispatch.Error](err)
	if failed && (e.Code == dispatch.Unavailable || e.Code == dispatch.DeadlineExceeded) {
		return e
	}
	return nil
}

// orderSends makes keys wait for a flush whenever they leave a provider. A proxy
// that has had no keyed send spares its calls that wait.
func (s *providerSet) orderSends() {
	if !s.ordersSends {
		s.ordersSends = true
		s.changed()
	}
}

// startFlush holds back the keys of a provider that has just gone out of use, until
// its client has shown what becomes of their unwritten sends. If the server answers a
// probe, they go to it. If a dial fails, the client has handed them back by then.
func (s *providerSet) startFlush(p *provider) {
	if !s.ordersSends || s.flushing[p] != nil {
		return
	}
	wire, limit := s.cfg.Wire, 3*s.peerTimeout() // to notice silence, to dial, and to spare
	s.flushing[p] = actor.Go(s.c.Scope, func(ctx context.Context) (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		for failures := 0; ctx.Err() == nil; failures++ {
			silence := sendProbe(ctx, wire, p.client)
			if silence == nil || neverConnected(silence) {
				break
			}
			chans.Sleep(ctx, retry.Backoff(failures))
		}
		return struct{}{}, nil
	}, func(context.Context, struct{}, error) error {
		s.endFlush(p)
		s.changed()
		return nil
	})
}

func (s *providerSet) endFlush(p *provider) {
	if cancel := s.flushing[p]; cancel != nil {
		cancel()
		delete(s.flushing, p)
	}
}
