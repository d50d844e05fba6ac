package kerberos

import (
	"context"
	"fmt"
	"time"

	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// ticket is a credential for one service. The zero ticket has expired.
type ticket struct {
	sealed                 messages.Ticket
	key                    types.EncryptionKey
	start, end, renewUntil time.Time
	// unanswered is when it was first sent since a server last took it, or zero.
	unanswered time.Time
}

// A ticket that no server has taken this long after it was sent is replaced, since
// the server may have a new key.
const answerTime = time.Second

// stale returns when a ticket should be replaced: as a rule, halfway through its life.
func (t ticket) stale() time.Time {
	halfway := t.end.Add(-t.end.Sub(t.start) / 2)
	doubted := t.unanswered.Add(answerTime)
	if !t.unanswered.IsZero() && doubted.Before(halfway) {
		return doubted
	}
	return halfway
}

func (t ticket) service() principal { return principalOf(t.sealed.SName.NameString, t.sealed.Realm) }

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// ticketFor returns a ticket that is valid. It replaces a stale one if it can, and
// else goes on with that, so that a short outage of the KDC fails no call.
func (l *Login) ticketFor(ctx context.Context, service principal) (ticket, error) {
	held, err := ask(ctx, l, func(s *store) ticket { return s.tickets[service] })
	if err != nil || time.Now().Before(held.stale()) {
		return held, err
	}
	fresh, err := l.obtain(ctx, service, held)
	if err == nil {
		return ask(ctx, l, func(s *store) ticket { return s.keep(service, fresh) })
	}
	if time.Now().Before(held.end) {
		return held, nil
	}
	return ticket{}, err
}

func (l *Login) obtain(ctx context.Context, service principal, held ticket) (ticket, error) {
	realm := l.name.realm
	if service == granting(realm, realm) {
		if l.keytab != "" {
			return l.authenticate(ctx)
		}
		return l.fromCache(ctx, held)
	}
	// For a service of another realm, our own grants a ticket to that realm's KDC.
	tgt, err := l.ticketFor(ctx, granting(service.realm, realm))
	if err != nil {
		return ticket{}, err
	}
	return l.grant(ctx, tgt, service, false)
}

// fromCache takes the better of the file's ticket and the one held, and renews it
// if that is due.
func (l *Login) fromCache(ctx context.Context, held ticket) (ticket, error) {
	owner, t, err := readCache(l.cache)
	switch {
	case err != nil:
		return ticket{}, err
	case owner != l.name:
		return ticket{}, fmt.Errorf("the ticket cache %s is now that of %v, not of %v", l.cache, owner, l.name)
	case held.end.After(t.end):
		t = held
	}
	now := time.Now()
	if !now.Before(t.end) {
		return ticket{}, fmt.Errorf("the ticket of %v expired at %s; run kinit", l.name, t.end.Format(time.RFC3339))
	}
	if now.Before(t.stale()) || !t.renewUntil.After(t.end) {
		return t, nil
	}
	if renewed, err := l.grant(ctx, t, t.service(), true); err == nil {
		return renewed, nil
	}
	return t, nil // it is still valid, and the next look tries again
}
