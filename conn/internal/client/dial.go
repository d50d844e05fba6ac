package client

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/internal/flow"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// unreachableLimit is how long a server may be out of reach before it counts as gone.
const unreachableLimit = 5 * time.Minute

// dialer makes and paces a client's dials, which all its callers share.
type dialer struct {
	loop  *loop
	dials uint64

	failures int       // in a row
	since    time.Time // the first of them
	err      *dispatch.Error
	untold   bool // the callers who waited have yet to hear of err
	next     time.Time
	timer    *socket.Alarm // one is set for next
}

// dial starts a connection, now or when the back-off has passed.
func (d *dialer) dial() {
	l, c := d.loop, d.loop.client
	if d.untold || l.recovery.delaysDial() {
		return
	}
	if l.Now.Before(d.next) {
		l.Set(&d.timer, d.next.Sub(l.Now), l.methods.touchAll)
		return
	}
	group, err := actor.Supervise(l.C, actor.Spec{Name: "connection#", Restart: actor.Temporary, Children: actor.Policy{Strategy: actor.Dynamic}})
	if err != nil {
		return // the client is stopping
	}
	d.dials++
	s := socket.New(l.C.Self(), c.buffers, c.cfg.MaxFrame)
	if err := s.StartReader(group, readerPolicy{c, d.dials}); err != nil {
		return // for the same reason
	}
	l.current = &connection{loop: l, socket: s, outlet: socket.NewOutlet(s), group: group, number: d.dials, pending: make(map[uint64]*request)}
	l.connections = append(l.connections, l.current)
	l.culler.Join(l.C.Self())
}

func (d *dialer) onOpened(m *socket.Opened) {
	l := d.loop
	n := l.connectionOf(m.Socket)
	if n == nil {
		m.Raw.Close()
		return
	}
	n.phase, n.opened, n.active = open, l.Now, l.Now
	n.limits = flow.Limits{Calls: cmp.Or(m.Theirs.Calls, flow.DefaultLimits.Calls), Bytes: cmp.Or(m.Theirs.Bytes, flow.DefaultLimits.Bytes)}
	if err := n.socket.Establish(n.group, m.Conn); err != nil {
		n.close(err)
		return
	}
	d.failures = 0
	l.methods.touchAll()
}

// failed takes the cause of a dial or a handshake that has failed.
func (d *dialer) failed(cause error) {
	l, cfg := d.loop, &d.loop.client.cfg
	if d.failures == 0 {
		d.since = l.Now
	}
	d.err, d.untold, d.next = dialError(l.client.address.Dial, cause), true, l.Now.Add(retry.Backoff(d.failures))
	d.failures++

	failing := l.Now.Sub(d.since)
	hopeless := failing >= cfg.PeerTimeout && (l.drain.begun || !transient(d.err))
	nobodyListens := errors.Is(cause, syscall.ECONNREFUSED) || errors.Is(cause, fs.ErrNotExist)
	if hopeless || nobodyListens && failing >= cfg.PeerTimeout || failing >= unreachableLimit {
		l.recovery.giveUpAll()
	}
	if hopeless && cfg.Reroute == nil {
		l.recovery.report(d.err, l.recovery.takeUnsent())
	}
}

// dialError is Unavailable, unless a hook or the server has given the cause a code.
func dialError(address string, cause error) *dispatch.Error {
	if stated, ok := errors.AsType[*dispatch.Error](cause); ok {
		err := bridge.WithOutcome(stated, dispatch.NotRun)
		err.Message = fmt.Sprintf("cannot connect to %s: %s", address, stated.Message)
		return err
	}
	code, _ := errors.AsType[dispatch.Code](cause)
	return dispatch.Errorf(cmp.Or(code, dispatch.Unavailable), dispatch.NotRun, "cannot connect to %s: %w", address, cause)
}

// reportFailure tells those who wait that the last dial has failed, and when the next may
// be. The accepted sends are rerouted first, so that no later one can overtake them.
func (d *dialer) reportFailure() {
	l := d.loop
	if !d.untold && !l.Now.Before(d.next) {
		return
	}
	l.recovery.reroute(d.err)
	if l.recovery.rerouting != nil {
		d.untold = true
		return
	}
	err := new(*d.err)
	err.RetryAfter = max(d.next.Sub(l.Now), 1)
	l.failWaiting(attemptResult{err: err, retry: transient(err)}, transient(err))
	if d.untold {
		d.untold = false
		l.methods.touchAll()
	}
}
