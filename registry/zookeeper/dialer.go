package zookeeper

import (
	"context"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/retry"
)

// redialPause comes before each pass over the servers but the first.
const redialPause = 100 * time.Millisecond

// dialer is a session's zk.HostProvider and zk.Dialer. Unlike those of package zk,
// it resolves a name at each dial, and soon gives up on a frozen server.
type dialer struct {
	// Fixed.
	ensemble
	session context.Context
	ready   <-chan struct{} // closed once the session has a watch to restore
	sockets context.Context // ends after the session has said goodbye
	hangUp  context.CancelFunc
	granted chan time.Duration // the session time-out that the first server granted

	// Only package zk's connection loop touches these.
	order    []string
	next     int
	failures int
}

func newDialer(session context.Context, ready <-chan struct{}, e ensemble) *dialer {
	d := &dialer{ensemble: e, session: session, ready: ready, granted: make(chan time.Duration, 1)}
	d.sockets, d.hangUp = context.WithCancel(context.Background())
	return d
}

func (d *dialer) Init(shuffled []string) error { d.order = shuffled; return nil }
func (d *dialer) Len() int                     { return len(d.order) }
func (d *dialer) Connected()                   { d.failures = 0 }

// Next asks package zk for its own pause only at the end, as that is where it quits.
func (d *dialer) Next() (server string, pause bool) {
	if d.failures > 0 && d.failures%len(d.order) == 0 {
		chans.Sleep(d.session, max(redialPause, retry.Backoff(d.failures/len(d.order))/2))
	}
	d.failures++
	d.next++
	return d.order[d.next%len(d.order)], d.session.Err() != nil
}

func (d *dialer) dial(network, address string, _ time.Duration) (net.Conn, error) {
	if err := d.session.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(d.session, max(d.SessionTimeout/3, time.Second))
	raw, err := d.Dialer(ctx, network, address)
	if err != nil {
		cancel()
		return nil, err
	}
	closeRaw := func() { raw.Close() }
	inTime, forget := context.AfterFunc(ctx, closeRaw), context.AfterFunc(d.sockets, closeRaw)
	return &socket{Conn: raw, dialer: d, forget: forget, restoring: chans.IsClosed(d.ready), greeted: func() { inTime(); cancel() }}, nil
}
