package conn

import (
	"context"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/receipt"
)

// A server's connection tells its client of each send that has been handled. If the
// socket is lost, the client's next connection asks this one, and passes on the news.

const (
	maxInquiries = 256 // at once, on one connection
	// progressDelay lets the sends that end close together share one answer.
	progressDelay = 50 * time.Millisecond
)

func (n *connection) recordAdmission(f *inbound) {
	switch {
	case !n.receipts():
	case f.Kind == codec.Send:
		n.record.history.AdmitSend(f.ID)
	case f.Kind == codec.Call && f.Flags&codec.Tracked != 0:
		n.record.history.AdmitCall(f.ID)
	}
}

func (n *connection) recordHandled(id uint64) {
	n.record.history.FinishSend(id)
	n.addReceipt(id, receipt.Handled)
	if n.closed {
		n.noteProgress()
	}
}

func (n *connection) noteProgress() {
	if !n.progressed {
		n.progressed = true
		n.c.After(progressDelay, n.turn(func() {
			n.progressed = false
			n.answerInquirers(true)
		}))
	}
}

// reportAdmitted tells the client which of its sends wait here, so that it does not
// take them for lost if it stops.
func (n *connection) reportAdmitted() {
	if last := n.record.history.LastSend(); n.sends > 0 && last > n.reported {
		n.reported = last
		n.addReceipt(last, receipt.Running)
	}
}

func (n *connection) addReceipt(id uint64, fate receipt.Fate) {
	if n.handled == nil {
		n.handled = n.Buffer(0)
	}
	n.handled = receipt.Append(n.handled, id, fate)
	if len(n.handled) >= 2*receipt.MaxEntries { // an entry has at least two bytes
		n.sendReceipt()
	}
}

func (n *connection) sendReceipt() {
	if n.handled != nil {
		n.send(&codec.Frame{Kind: codec.Receipt, ID: n.theirs.Connection, Body: n.handled})
		n.handled = nil
	}
}

// inquiry asks a connection to close, and to say what became of some requests.
type inquiry struct {
	about  []byte // entries
	follow bool   // the asker knows them to be running, and waits for progress
	reply  actor.Reply[[]byte]
}

// answerInquirers answers those who ask for the first time, and after progress all.
func (n *connection) answerInquirers(progress bool) {
	n.inquirers = slices.DeleteFunc(n.inquirers, func(q inquiry) bool {
		if q.follow && !progress {
			return false
		}
		answer := fates(&n.record.history, q.about)
		if q.follow && len(stillRunning(answer)) == len(q.about) {
			return false
		}
		q.reply.Send(answer)
		return true
	})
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

// onInquiry takes the client's question about a connection that it has lost.
func (n *connection) onInquiry(f *codec.Frame) {
	if !n.receipts() {
		return
	}
	if f.ID == n.theirs.Connection || n.inquiries >= maxInquiries || len(f.Body) > largeFrame {
		n.send(&codec.Frame{Kind: codec.Receipt, Flags: codec.End, ID: f.ID, Body: fates(nil, f.Body)})
		return
	}
	n.inquire(recordKey{n.theirs.Client, f.ID}, inquiry{about: f.Body})
}

// inquire passes on the fates of a lost connection's requests, until none is running.
func (n *connection) inquire(key recordKey, q inquiry) {
	n.inquiries++
	n.used += len(q.about)
	archive, answer := n.server.archive, []byte(nil)
	n.offTurn(func(ctx context.Context) { answer = askAbout(ctx, archive, key, q) }, func() {
		n.inquiries--
		n.used -= len(q.about)
		n.active = n.now
		running := stillRunning(answer)
		f := codec.Frame{Kind: codec.Receipt, ID: key.number, Body: answer}
		if !q.follow {
			f.Flags = codec.End
		}
		n.send(&f)
		if len(running) > 0 && n.open() {
			n.inquire(key, inquiry{about: running, follow: true})
		}
	})
}

// askAbout gets the answer from the connection while that lasts, and then from its history.
func askAbout(ctx context.Context, archive actor.Ref[archiveMessage], key recordKey, q inquiry) []byte {
	found, _ := actor.Ask(ctx, archive, func(r actor.Reply[foundRecord]) archiveMessage { // if it fails, nothing is known
		return archiveMessage{find: &findRecord{key, r}}
	})
	if found.connection == (actor.Ref[event]{}) {
		return fates(found.history, q.about)
	}
	answer, err := actor.Ask(ctx, found.connection, func(r actor.Reply[[]byte]) event {
		q.reply = r
		return event{q}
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
