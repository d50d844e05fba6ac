package conn

import (
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// vet finds a request's endpoint and lane, or the reason to refuse it.
func (g *gate) vet(f *inbound) {
	s := g.server
	switch {
	case f.Fault != nil:
		f.refusal = dispatch.FromFault(f.Fault).With(dispatch.NotRun)
		return
	case f.Route == nil:
		f.refusal = dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the request names no method")
		return
	case f.Route != g.route:
		e, err := find(*f.Route, s.table, s.builtin)
		if f.refusal = err; err != nil {
			return
		}
		g.route, g.endpoint = f.Route, e
	}
	f.endpoint, f.lane = g.endpoint, g.endpoint.Signature().Lane
	if s.cfg.Authorize != nil || s.cfg.Lane != nil {
		g.consult(f)
	}
	if f.refusal == nil {
		f.refusal = f.endpoint.Check(f.Kind, f.Key)
	}
	if f.refusal == nil && f.Flags&codec.Replay != 0 {
		f.refusal = unrepeatable(f)
	}
}

// unrepeatable refuses a repeat that only the caller's declaration takes for safe.
func unrepeatable(f *inbound) *dispatch.Error {
	sig := f.endpoint.Signature()
	if sig.Idempotent || sig.AtMostOnce && f.Kind == codec.Call {
		return nil
	}
	return dispatch.Errorf(dispatch.Invalid, dispatch.Unknown,
		"an earlier attempt at %v may have run, and it is neither Idempotent nor AtMostOnce here; declare it alike on both sides", sig)
}

func (g *gate) consult(f *inbound) {
	cfg := &g.server.cfg
	info := f.endpoint.Info(&f.Frame, g.peer)
	if cfg.Authorize != nil {
		if err := cfg.Authorize(info); err != nil {
			f.refusal = dispatch.Flatten(err, dispatch.Denied, dispatch.NotRun)
			return
		}
	}
	if cfg.Lane != nil {
		f.lane = cfg.Lane(info)
	}
}
