package registry

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/internal/wait"
)

// This file holds the roster's rules for ejecting providers and taking them back.

// probeMethod exists on no server. A server that says so is alive.
var probeMethod = dispatch.NewMethod[[]byte, []byte](dispatch.Protocol{Name: "stagecoach.Probe", Version: 1}, "probe")

// forgiveness is how long a provider must do well for its past failures not to count.
const forgiveness = 5 * time.Second

type health uint8

const (
	healthy  health = iota
	refusing        // it answers, but is standing by, stopping or overloaded: a last resort
	ejected         // it gets no calls until it answers a probe
	unusable        // conn.Dial refuses its address
)

func (r *roster) onFailure(p *provider, err *dispatch.Error) {
	switch {
	case p.health == ejected:
	case err.Code == dispatch.DeadlineExceeded: // which may be nobody's fault
		if p.health == healthy && !p.probing {
			r.probe(p)
		}
	case err.Code == dispatch.Unavailable && err.Cause != nil: // only an error from this side has a cause
		r.eject(p, err)
	case p.health == healthy:
		r.demote(p, refusing, err, func() { r.restore(p) })
	}
}

func (r *roster) eject(p *provider, err error) {
	if p.health != ejected {
		r.c.Log().Info().Err(err).Str("provider", p.address).Msg("ejected a provider")
	}
	r.demote(p, ejected, err, func() { r.probe(p) })
}

// demote runs then after a pause that grows with each failure.
func (r *roster) demote(p *provider, to health, err error, then func()) {
	if p.health != to {
		r.changed()
	}
	if p.health == healthy && time.Since(p.failedAt) > forgiveness {
		p.failures = 0
	}
	p.cancel()
	p.cancel = r.c.After(wait.Backoff(p.failures), func(context.Context) error { then(); return nil })
	p.health, p.err, p.probing, p.failedAt = to, err, false, time.Now()
	p.failures++
}

func (r *roster) restore(p *provider) {
	if p.health != healthy {
		r.changed()
	}
	p.health, p.err, p.probing = healthy, nil, false
}

func (r *roster) probe(p *provider) {
	p.probing = true
	timeout := cmp.Or(r.cfg.PeerTimeout, 5*time.Second)
	p.cancel = actor.Go(r.c.Scope, func(ctx context.Context) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return probeMethod.Call(ctx, p.client, nil)
	}, func(_ context.Context, _ []byte, err error) error {
		if errors.Is(err, dispatch.Unavailable) || errors.Is(err, dispatch.DeadlineExceeded) {
			r.eject(p, err)
		} else {
			r.restore(p)
		}
		return nil
	})
}
