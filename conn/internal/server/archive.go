package server

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/internal/receipt"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
)

const (
	// archiveBytes bounds the records of closed connections. The oldest go first.
	archiveBytes = 16 << 20
	recordBytes  = 256 // beside its history
)

// recordKey names a connection as its client does.
type recordKey struct {
	client string
	number uint64
}

// record is what a server knows of one connection.
type record struct {
	key        recordKey       // fixed by the handshake
	history    receipt.History // the connection owns it, and it is fixed once that has ended
	connection socket.Owner    // the archive owns it, and clears it when the connection ends
}

// archiveMessage has one of its fields set.
type archiveMessage struct {
	opened, closed *record
	find           *findRecord
}

type findRecord struct {
	key   recordKey
	reply actor.Reply[foundRecord]
}

// foundRecord is zero for a connection that the server does not know.
type foundRecord struct {
	connection socket.Owner // zero if it has ended
	history    *receipt.History
}

// Undelivered makes no dead letter of a message to an archive that has ended.
func (archiveMessage) Undelivered() []any { return nil }

// archive finds the record of a connection for the client that has lost it. Its
// actor owns it, and never waits.
type archive struct {
	records map[recordKey]*record
	closed  []*record // oldest first
	bytes   int       // of those
}

func startArchive(parent actor.Parent) (actor.Ref[archiveMessage], error) {
	return actor.Spawn(parent, actor.Spec{Name: "archive", Mailbox: 8}, func(*actor.Context[archiveMessage]) (actor.Receive[archiveMessage], error) {
		return (&archive{records: make(map[recordKey]*record)}).receive, nil
	})
}

func (a *archive) receive(_ context.Context, m archiveMessage) error {
	switch {
	case m.opened != nil && a.records[m.opened.key] == nil:
		a.records[m.opened.key] = m.opened
	case m.closed != nil && a.records[m.closed.key] == m.closed:
		a.close(m.closed)
	case m.find != nil:
		var found foundRecord
		if r := a.records[m.find.key]; r != nil {
			found = foundRecord{r.connection, &r.history}
		}
		m.find.reply.Send(found)
	}
	return nil
}

func (a *archive) close(r *record) {
	r.connection = socket.Owner{}
	a.closed = append(a.closed, r)
	a.bytes += recordBytes + r.history.Size()
	for a.bytes > archiveBytes {
		oldest := a.closed[0]
		a.closed[0] = nil
		a.closed = a.closed[1:]
		a.bytes -= recordBytes + oldest.history.Size()
		delete(a.records, oldest.key)
	}
}

// askAbout gets the answer to an inquiry from the connection while that lasts, and
// then from its history.
func askAbout(ctx context.Context, archive actor.Ref[archiveMessage], key recordKey, q inquiry) []byte {
	found, _ := actor.Ask(ctx, archive, func(r actor.Reply[foundRecord]) archiveMessage { // if it fails, nothing is known
		return archiveMessage{find: &findRecord{key, r}}
	})
	if found.connection == (socket.Owner{}) {
		return fates(found.history, q.about)
	}
	answer, err := actor.Ask(ctx, found.connection, func(r actor.Reply[[]byte]) socket.Event {
		q.reply = r
		return socket.Event{Message: q}
	})
	if err == nil {
		return answer
	}
	select {
	case <-found.connection.Done():
		return fates(found.history, q.about)
	case <-ctx.Done():
		return fates(nil, q.about)
	}
}

// fates answers the entries of an inquiry. A nil history knows nothing.
func fates(history *receipt.History, about []byte) (answer []byte) {
	for id, subject := range receipt.Entries[receipt.Subject](about) {
		fate := receipt.Forgotten
		if history != nil {
			fate = history.Fate(id, subject)
		}
		answer = receipt.Append(answer, id, fate)
	}
	return answer
}

// stillRunning returns the entries of an inquiry about the sends that answer leaves open.
func stillRunning(answer []byte) (about []byte) {
	for id, fate := range receipt.Entries[receipt.Fate](answer) {
		if fate == receipt.Running {
			about = receipt.Append(about, id, receipt.Send)
		}
	}
	return about
}
