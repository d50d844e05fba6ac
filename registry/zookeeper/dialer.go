package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/retry"
)

const (
	// redialPause is the least pause before each pass over the servers but the first.
	redialPause = 100 * time.Millisecond
	// steadyConnection is how long a connection must last not to count as a failure.
	steadyConnection = time.Second
)

// dialer is a session's zk.HostProvider and zk.Dialer. Unlike those of package zk,
// it resolves a name at each dial, soon gives up on a frozen server, and says why.
type dialer struct {
	// Fixed.
	ensemble
	session context.Context
	sockets context.Context // ends after the session has said goodbye
	hangUp  context.CancelFunc
	granted chan time.Duration // the session time-out that the first server granted
	outages chan error         // to the session: why no server could be reached, or nil when one could

	// Only package zk's connection loop touches these, or the one socket that it waits for.
	order       []string
	next        int
	failures    int       // in a row, counting the attempt in progress
	deadline    time.Time // of that attempt
	connectedAt time.Time // zero unless it has succeeded
	passErr     error     // the failures of this pass over the servers
	transaction int64     // the latest that a reply has named
}

func newDialer(session context.Context, e ensemble) *dialer {
	d := &dialer{ensemble: e, session: session, granted: make(chan time.Duration, 1), outages: make(chan error)}
	d.sockets, d.hangUp = context.WithCancel(context.Background())
	return d
}

func (d *dialer) Init(shuffled []string) error { d.order = shuffled; return nil }
func (d *dialer) Len() int                     { return len(d.order) }

func (d *dialer) Connected() {
	d.connectedAt, d.passErr = time.Now(), nil
	d.report(nil)
}

// Next asks package zk for its own pause only at the end, as that is where it quits.
func (d *dialer) Next() (server string, pause bool) {
	switch {
	case d.connectedAt.IsZero():
	case time.Since(d.connectedAt) < steadyConnection:
		d.noteFailure(errors.New("the connection ended right after the handshake"))
	default:
		d.failures = 0
	}
	d.connectedAt = time.Time{}
	if d.failures > 0 && d.failures%len(d.order) == 0 {
		d.report(d.passErr)
		d.passErr = nil
		chans.Sleep(d.session, max(redialPause, retry.Backoff(d.failures/len(d.order))/2))
	}
	d.failures++
	d.next++
	return d.server(), d.session.Err() != nil
}

func (d *dialer) server() string { return d.order[d.next%len(d.order)] }

func (d *dialer) timeLimit() time.Duration { return max(d.SessionTimeout/3, time.Second) }

// noteFailure records why the attempt in progress failed, if it did.
func (d *dialer) noteFailure(err error) {
	if err == nil {
		return
	}
	if d.connectedAt.IsZero() && !time.Now().Before(d.deadline) {
		err = fmt.Errorf("no answer within %v (%s)", d.timeLimit(), err.Error()) // unwrapped, or it would pass for the caller's deadline
	}
	err = fmt.Errorf("%s: %w", d.server(), err)
	if d.passErr != nil {
		err = fmt.Errorf("%w; %w", d.passErr, err)
	}
	d.passErr = err
}

func (d *dialer) report(outage error) {
	select {
	case d.outages <- outage:
	case <-d.session.Done():
	}
}

func (d *dialer) dial(network, address string, _ time.Duration) (net.Conn, error) {
	if err := d.session.Err(); err != nil {
		return nil, err
	}
	d.deadline = time.Now().Add(d.timeLimit())
	ctx, cancel := context.WithDeadline(d.session, d.deadline)
	raw, err := d.Dialer(ctx, network, address)
	if err != nil {
		cancel()
		d.noteFailure(err)
		return nil, err
	}
	closeRaw := func() { raw.Close() }
	inTime, forget := context.AfterFunc(ctx, closeRaw), context.AfterFunc(d.sockets, closeRaw)
	return &socket{Conn: raw, dialer: d, forget: forget, endTimer: func() { inTime(); cancel() }}, nil
}
