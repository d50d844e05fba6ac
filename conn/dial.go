package conn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
)

// dialer paces a client's dials, which all its callers share.
type dialer struct {
	failures int // in a row
	err      *dispatch.Error
	next     time.Time
	waking   bool // a timer is set for next
}

func (d *dialer) resting(now time.Time) bool { return now.Before(d.next) }

func (d *dialer) failed(err *dispatch.Error, now time.Time) {
	pause := backoff(d.failures)
	d.failures++
	d.err, d.next = err, now.Add(pause/2+rand.N(pause/2))
}

// verdict is the last failure, with the time until the next dial.
func (d *dialer) verdict(now time.Time) verdict {
	err := d.err.With(dispatch.NotRun)
	err.RetryAfter = d.next.Sub(now)
	return verdict{err: err, retry: err.Code == dispatch.Unavailable || err.Code == dispatch.Overloaded}
}

// dial starts a connection, now or when the back-off has passed.
func (a *agent) dial() {
	d, c := &a.dialer, a.client
	if d.resting(a.now) {
		if !d.waking {
			d.waking = true
			a.c.After(d.next.Sub(a.now), a.turn(func() {
				d.waking = false
				a.touchAll()
			}))
		}
		return
	}
	group, err := actor.Supervise(a.c, actor.Spec{Name: "connection#", Restart: actor.Temporary, Children: actor.Policy{Strategy: actor.Dynamic}})
	if err != nil {
		return // the client is stopping
	}
	t := &trunk{link: newLink(a.c.Self(), c.buffers), group: group, pending: make(map[uint64]*request), sends: make(map[*window]*uncredited)}
	if startReader(group, &reader{link: t.link, maxBody: c.cfg.MaxFrame}, c.connect) == nil {
		a.current, a.trunks[t.link] = t, t
		notify(a.culler, notice{join: t.owner})
	}
}

func (a *agent) onGreeted(m *greeted) {
	t := a.trunks[m.link]
	if t == nil {
		m.raw.Close()
		return
	}
	m.theirs.Calls, m.theirs.Bytes = cmp.Or(m.theirs.Calls, defaultWindow), cmp.Or(m.theirs.Bytes, windowBytes)
	if err := t.establish(t.group, m.handshake); err != nil {
		a.drop(t, err)
		return
	}
	a.dialer.failures, t.active = 0, a.now
	a.touchAll()
}

func (a *agent) dialFailed(cause error) {
	err := dispatch.Errorf(dispatch.Unavailable, dispatch.NotRun, "cannot connect to %s: %w", a.client.address, cause)
	if stated, ok := errors.AsType[*dispatch.Error](cause); ok {
		err = stated.With(dispatch.NotRun)
		err.Message = fmt.Sprintf("cannot connect to %s: %s", a.client.address, stated.Message)
	}
	a.dialer.failed(err, a.now)
	a.failWaiting(a.dialer.verdict(a.now), a.draining && a.dialer.failures >= a.client.cfg.Attempts)
}

// connect runs in the reader.
func (c *Client) connect(ctx context.Context, in *inbuf) (h handshake, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.PeerTimeout)
	defer cancel()
	hello := codec.Hello{Client: c.id, MaxBody: c.cfg.MaxFrame}
	if c.cfg.Token != nil {
		if hello.Token, err = c.cfg.Token(ctx); err != nil {
			return h, dispatch.Errorf(dispatch.Unauthenticated, dispatch.NotRun, "getting a token: %w", err)
		}
	}
	raw, err := c.cfg.Dialer(ctx, c.network, c.address)
	if err != nil {
		return h, timedOut(ctx, err, c.cfg.PeerTimeout)
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() }) // also if this fails or panics
	if h, err = c.greet(raw, in, hello); err != nil || !keep() {
		return h, timedOut(ctx, cmp.Or(err, ctx.Err()), c.cfg.PeerTimeout)
	}
	return h, nil
}

// timedOut keeps the dial's own deadline from passing for the caller's.
func timedOut(ctx context.Context, err error, limit time.Duration) error {
	if ctx.Err() != nil {
		return fmt.Errorf("no answer within %v", limit)
	}
	return err
}

func (c *Client) greet(raw net.Conn, in *inbuf, hello codec.Hello) (h handshake, err error) {
	h.raw, h.stream = raw, raw
	if c.cfg.TLS != nil {
		stream := tls.Client(raw, c.cfg.TLS)
		if err := stream.Handshake(); err != nil {
			return h, tlsError(err)
		}
		h.stream = stream
	} else if !c.cfg.Plaintext && !isLocal(raw.RemoteAddr()) {
		return h, dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%w", errPlaintext(raw.RemoteAddr(), "ClientConfig"))
	}
	in.ReadWriter = h.stream
	h.session, h.theirs, err = c.cfg.Wire.Connect(in, hello)
	return h, tlsError(err)
}

// tlsError marks the failures of TLS that trying again cannot mend.
func tlsError(err error) error {
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if op, ok := errors.AsType[*net.OpError](err); distrusted || ok && op.Op == "remote error" {
		return dispatch.Errorf(dispatch.Unauthenticated, dispatch.NotRun, "%w", err)
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "the server does not speak TLS: %w", err)
	}
	return err
}
