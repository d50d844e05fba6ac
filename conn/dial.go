package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// unreachableLimit is how long a server may be out of reach before it counts as gone.
const unreachableLimit = 5 * time.Minute

// dialer paces a client's dials, which all its callers share.
type dialer struct {
	failures int       // in a row
	since    time.Time // the first of them
	err      *dispatch.Error
	untold   bool // the callers who waited have yet to hear of err
	next     time.Time
	waking   bool // a timer is set for next
}

func (d *dialer) resting(now time.Time) bool { return now.Before(d.next) }

func (d *dialer) failed(err *dispatch.Error, now time.Time) {
	if d.failures == 0 {
		d.since = now
	}
	d.err, d.untold, d.next = err, true, now.Add(retry.Backoff(d.failures))
	d.failures++
}

// verdict is the last failure, with the time until the next dial.
func (d *dialer) verdict(now time.Time) verdict {
	err := d.err.With(dispatch.NotRun)
	err.RetryAfter = max(d.next.Sub(now), 1)
	return verdict{err: err, retry: passing(err)}
}

// dial starts a connection, now or when the back-off has passed.
func (a *agent) dial() {
	d, c := &a.dialer, a.client
	if d.untold || a.rerouting != nil || a.closing() {
		return
	}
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
	t := &trunk{link: newLink(a.c.Self(), c.buffers), group: group, pending: make(map[uint64]*request)}
	a.dials++
	t.number, t.lastWritten = a.dials, make(chan uint64, 1)
	connect := func(ctx context.Context, in *inbuf) (handshake, error) { return c.connect(ctx, in, t.number) }
	if startReader(group, &reader{link: t.link, maxBody: c.cfg.MaxFrame}, connect) == nil {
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
	errors.As(cause, &err.Code) // a dialer may refuse for good
	if stated, ok := errors.AsType[*dispatch.Error](cause); ok {
		err = stated.With(dispatch.NotRun)
		err.Message = fmt.Sprintf("cannot connect to %s: %s", a.client.address, stated.Message)
	}
	a.dialer.failed(err, a.now)

	failing, cfg := a.now.Sub(a.dialer.since), &a.client.cfg
	hopeless := a.draining && a.dialer.failures >= cfg.Attempts || !passing(err) && failing >= cfg.PeerTimeout
	nobodyListens := errors.Is(cause, syscall.ECONNREFUSED) || errors.Is(cause, fs.ErrNotExist)
	if hopeless || nobodyListens && failing >= cfg.PeerTimeout || failing >= unreachableLimit {
		for _, lost := range a.lost {
			a.giveUp(lost)
		}
	}
	if hopeless && cfg.Reroute == nil {
		a.reportUnsent(err, a.takeUnsent())
	}
}

// connect runs in the reader.
func (c *Client) connect(ctx context.Context, in *inbuf, number uint64) (h handshake, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.PeerTimeout)
	defer cancel()
	hello := codec.Hello{Client: c.id, Connection: number, MaxBody: c.cfg.MaxFrame}
	if c.cfg.Token != nil {
		if hello.Token, err = c.cfg.Token(ctx); err != nil {
			return h, dispatch.Errorf(credentialError(err).Code, dispatch.NotRun, "getting a token: %w", timedOut(ctx, err, c.cfg.PeerTimeout))
		}
	}
	raw, err := c.cfg.Dialer(ctx, c.network, c.address)
	if err != nil {
		return h, timedOut(ctx, err, c.cfg.PeerTimeout)
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() }) // also if this fails or panics
	if h, err = c.greet(ctx, raw, in, hello); err != nil || !keep() {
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

func (c *Client) greet(ctx context.Context, raw net.Conn, in *inbuf, hello codec.Hello) (h handshake, err error) {
	h.raw, h.stream = raw, raw
	if c.cfg.TLS != nil {
		if h.stream, err = startTLS(ctx, raw, c.cfg.TLS); err != nil {
			return h, err
		}
	} else if !c.cfg.Plaintext && !isLocal(raw.RemoteAddr()) {
		return h, dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "%w", errPlaintext(raw.RemoteAddr(), "ClientConfig"))
	}
	in.ReadWriter = h.stream
	h.session, h.theirs, err = c.cfg.Wire.Connect(in, hello)
	return h, alertError(err) // under TLS 1.3 a server judges the certificate after the handshake
}
