package zookeeper

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/rs/zerolog"

	"github.com/stagecoach/stagecoach/internal/chans"
)

// session is exactly one ZooKeeper session. Package zk would slip into a new one
// after an expiry; this does not let it, so nothing outlives its nodes unawares.
type session struct {
	ensemble
	log    *zerolog.Logger
	conn   *zk.Conn
	events <-chan zk.Event // read only for its end, since it drops events
	dialer *dialer
	ctx    context.Context
	end    context.CancelCauseFunc

	ready       chan struct{} // closed once it is established and authenticated
	unreachable chan struct{} // closed once every server has failed in turn
	outage      chan error    // run gives whoever asks the reason that it has no server, or nil

	// granted is the time-out that the server chose, or the one asked for if that is
	// less. It is set before ready is closed, and the other fields are fixed.
	granted time.Duration
}

func newSession(e ensemble, log *zerolog.Logger) (_ *session, err error) {
	s := &session{ensemble: e, log: log, ready: make(chan struct{}), unreachable: make(chan struct{}), outage: make(chan error)}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.dialer = newDialer(s.ctx, e)
	s.conn, s.events, err = zk.Connect(e.hosts, e.SessionTimeout,
		zk.WithDialer(s.dialer.dial), zk.WithHostProvider(s.dialer),
		zk.WithLogger(tracer{log}), zk.WithLogInfo(false),
		zk.WithEventCallback(func(e zk.Event) {
			if e.State == zk.StateExpired {
				s.end(zk.ErrSessionExpired)
			}
		}))
	return s, err
}

// logIn makes the session ready, or ends it.
func (s *session) logIn(ctx context.Context) (err error) {
	if s.User != "" {
		err = s.retry(ctx, func() error { return s.conn.AddAuth("digest", []byte(s.User+":"+s.Password)) })
	}
	if err == nil { // a request that no ACL can refuse shows whether the ensemble serves this client
		err = s.retry(ctx, func() error {
			_, _, err := s.conn.Exists("/" + rand.Text())
			return err
		})
	}
	if err != nil {
		s.end(err)
		return err
	}
	s.granted = min(<-s.dialer.granted, s.SessionTimeout) // the handshake came before the reply
	close(s.ready)
	return nil
}

// run returns when the session is over and closed. It does not wait to be told
// of an expiry: a server that has lost its data never tells.
func (s *session) run(ctx context.Context) error {
	tick := time.NewTicker(s.SessionTimeout / 4)
	defer tick.Stop()
	var outage error
	for connected := time.Now(); s.ctx.Err() == nil; {
		select {
		case <-tick.C:
			if s.conn.State() == zk.StateHasSession {
				connected = time.Now()
			} else if limit := 2 * s.SessionTimeout; time.Since(connected) > limit {
				s.end(withOutage(fmt.Errorf("no server has answered for %v", limit), outage))
			}
		case outage = <-s.dialer.outages:
			if outage != nil && !chans.IsClosed(s.unreachable) {
				close(s.unreachable)
			}
		case s.outage <- outage:
		case <-ctx.Done():
			s.end(ctx.Err())
		case <-s.ctx.Done():
		}
	}
	s.conn.Close() // removes its nodes if it can, and interrupts every call
	s.dialer.hangUp()
	for range s.events {
	}
	return context.Cause(s.ctx)
}

// awaitFirstServer waits until the session is ready, but fails as soon as it is known
// that no server can be reached. That lets a watch tell its callers why.
func (s *session) awaitFirstServer(ctx context.Context) error {
	select {
	case <-s.unreachable:
	case <-s.ready:
	case <-ctx.Done():
	case <-s.ctx.Done():
	}
	if err := s.whyWaiting(); err != nil && !chans.IsClosed(s.ready) {
		return err
	}
	return await(ctx, s, s.ready)
}

// whyWaiting returns the reason that the session has no server, or nil.
func (s *session) whyWaiting() error {
	select {
	case err := <-s.outage:
		return err
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}

func withOutage(err, outage error) error {
	if outage == nil {
		return err
	}
	return fmt.Errorf("%w: %w", err, outage)
}

// await waits for ch, unless ctx or the session ends.
func await[T any](ctx context.Context, s *session, ch <-chan T) error {
	select {
	case <-ch:
	case <-ctx.Done():
	case <-s.ctx.Done():
	}
	return cmp.Or(ctx.Err(), context.Cause(s.ctx))
}

// retry repeats op while it fails for the loss of a connection.
func (s *session) retry(ctx context.Context, op func() error) error {
	for {
		err := op()
		if err == nil || !connectionLost(err) {
			return err
		}
		if err := await(ctx, s, time.After(redialPause)); err != nil {
			return err
		}
	}
}

// tracer keeps package zk's line for each failed dial out of an ordinary log.
type tracer struct{ log *zerolog.Logger }

func (t tracer) Printf(format string, args ...any) { t.log.Trace().Msgf(format, args...) }
