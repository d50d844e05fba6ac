package zookeeper

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/rs/zerolog"
)

// maxReply bounds a server's reply, such as the list of a name's providers.
const maxReply = 16 << 20

// session is exactly one ZooKeeper session. Package zk would slip into a new one
// after an expiry; this does not let it, so nothing outlives its nodes unawares.
type session struct {
	ensemble
	log    *zerolog.Logger
	conn   *zk.Conn
	events <-chan zk.Event // read only for its end, since it drops events
	dialer *dialer
	ready  chan struct{} // closed once it is established and authenticated
	ctx    context.Context
	end    context.CancelCauseFunc

	// granted is the time-out that the server chose, or the one asked for if that is
	// less. It is set before ready is closed, and the other fields are fixed.
	granted time.Duration
}

func newSession(e ensemble, log *zerolog.Logger) (_ *session, err error) {
	s := &session{ensemble: e, log: log, ready: make(chan struct{})}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.dialer = newDialer(s.ctx, s.ready, e)
	s.conn, s.events, err = zk.Connect(e.hosts, e.SessionTimeout,
		zk.WithDialer(s.dialer.dial), zk.WithHostProvider(s.dialer), zk.WithMaxBufferSize(maxReply),
		zk.WithLogger(tracer{log}), zk.WithLogInfo(false),
		zk.WithEventCallback(func(e zk.Event) {
			if e.State == zk.StateExpired {
				s.end(zk.ErrSessionExpired)
			}
		}))
	return s, err
}

func (s *session) logIn(ctx context.Context) (err error) {
	if s.User != "" {
		err = s.retry(ctx, func() error { return s.conn.AddAuth("digest", []byte(s.User+":"+s.Password)) })
	}
	if err == nil { // a watch that never fires, so that each reconnect has one to restore; see socket
		err = s.retry(ctx, func() error {
			_, _, _, err := s.conn.ExistsW("/" + rand.Text())
			return err
		})
	}
	if err == nil {
		s.granted = min(<-s.dialer.granted, s.SessionTimeout) // the greeting came before the reply
		close(s.ready)
	} else {
		time.AfterFunc(redialPause, func() { s.end(err) }) // paces the next session
	}
	return err
}

// keep returns when the session is over and closed. It does not wait to be told
// of an expiry: a server that has lost its data never tells.
func (s *session) keep(ctx context.Context) error {
	tick := time.NewTicker(s.SessionTimeout / 4)
	defer tick.Stop()
	for connected := time.Now(); await(ctx, s, tick.C) == nil; {
		if s.conn.State() == zk.StateHasSession {
			connected = time.Now()
		} else if limit := 2 * s.SessionTimeout; time.Since(connected) > limit {
			s.end(fmt.Errorf("no server has answered for %v", limit))
		}
	}
	s.end(ctx.Err())
	s.conn.Close() // removes its nodes if it can, and interrupts every call
	s.dialer.hangUp()
	for range s.events {
	}
	return context.Cause(s.ctx)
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
		if err == nil || answered(err) {
			return err
		}
		if err := await(ctx, s, time.After(redialPause)); err != nil {
			return err
		}
	}
}

// answered tells a server's verdict from a lost connection, for which package zk
// has many errors.
func answered(err error) bool {
	for _, verdict := range []error{
		zk.ErrNoNode, zk.ErrNodeExists, zk.ErrNotEmpty, zk.ErrNoAuth, zk.ErrAuthFailed, zk.ErrInvalidACL,
		zk.ErrNoChildrenForEphemerals, zk.ErrBadArguments,
	} {
		if errors.Is(err, verdict) {
			return true
		}
	}
	return false
}

// tracer keeps package zk's line for each failed dial out of an ordinary log.
type tracer struct{ log *zerolog.Logger }

func (t tracer) Printf(format string, args ...any) { t.log.Trace().Msgf(format, args...) }
