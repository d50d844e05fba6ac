package conn

import (
	"context"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/internal/receipt"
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
	key        recordKey        // fixed by the handshake
	history    receipt.History  // the connection owns it, and it is fixed once that has ended
	connection actor.Ref[event] // the archive owns it, and clears it when the connection ends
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
	connection actor.Ref[event] // zero if it has ended
	history    *receipt.History
}

// Undelivered implements actor.Parcel.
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
	r.connection = actor.Ref[event]{}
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
