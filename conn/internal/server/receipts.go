package server

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/receipt"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
)

const (
	maxInquiries = 256 // at once, on one connection
	// progressDelay lets the sends that end close together share one answer.
	progressDelay = 50 * time.Millisecond
)

// receipts tells a connection's client of each send that has been handled. If the
// socket is lost, the client's next connection asks this one, and passes on the news.
// A client that has not asked for receipts gets credits, which only count.
type receipts struct {
	conn     *connection
	history  *receipt.History
	entries  []byte        // of the next Receipt
	credits  []codec.Frame // of this burst, one for each route and lane
	reported uint64        // the latest send that the client knows to be admitted

	inquiries     int       // that it is putting to lost connections
	inquirers     []inquiry // that other connections have put to it
	progressTimer *socket.Alarm
}

// inquiry asks a connection to close, and to say what became of some requests.
type inquiry struct {
	about  []byte // entries
	follow bool   // the asker knows them to be running, and waits for progress
	reply  actor.Reply[[]byte]
}

func (r *receipts) admitted(f *socket.Inbound) {
	s := r.conn.socket
	if f.Kind == codec.Send && f.Flags&codec.Confirm != 0 {
		s.Send(&codec.Frame{Kind: codec.Reply, ID: f.ID})
	}
	switch {
	case !s.Receipts():
	case f.Kind == codec.Send:
		r.history.AdmitSend(f.ID)
	case f.Flags&codec.Tracked != 0:
		r.history.AdmitCall(f.ID)
	}
}

// refused takes a send whose client has been told why.
func (r *receipts) refused(f *socket.Inbound) {
	if r.conn.socket.Receipts() {
		r.history.RefuseSend(f.ID)
	} else {
		r.addCredit(&f.Frame)
	}
}

func (r *receipts) handled(send *codec.Frame) {
	switch n := r.conn; {
	case !n.socket.Receipts():
		r.addCredit(send)
	case n.socket.Open():
		r.history.FinishSend(send.ID)
		r.addEntry(send.ID, receipt.Handled)
	default:
		r.history.FinishSend(send.ID)
		r.noteProgress()
	}
}

// reportAdmitted tells the client which of its sends wait here, so that it does not
// take them for lost if it stops.
func (r *receipts) reportAdmitted() {
	if last := r.history.LastSend(); r.conn.requests.sends > 0 && last > r.reported {
		r.reported = last
		r.addEntry(last, receipt.Running)
	}
}

func (r *receipts) addCredit(send *codec.Frame) {
	if last := len(r.credits) - 1; last >= 0 && r.credits[last].Route == send.Route && r.credits[last].Lane == send.Lane {
		r.credits[last].Count++
		return
	}
	r.credits = append(r.credits, codec.Frame{Kind: codec.Credit, Route: send.Route, Lane: send.Lane, Count: 1})
}

func (r *receipts) addEntry(id uint64, fate receipt.Fate) {
	if r.entries == nil {
		r.entries = r.conn.server.buffers.Get(0)
	}
	r.entries = receipt.Append(r.entries, id, fate)
	if len(r.entries) >= 2*receipt.MaxEntries { // an entry has at least two bytes
		r.sendEntries()
	}
}

func (r *receipts) sendEntries() {
	s := r.conn.socket
	s.Send(&codec.Frame{Kind: codec.Receipt, ID: s.Theirs.Connection, Body: r.entries})
	r.entries = nil
}

func (r *receipts) unsent() bool { return r.entries != nil || len(r.credits) > 0 }

func (r *receipts) flush() {
	for i := range r.credits {
		r.conn.socket.Send(&r.credits[i])
	}
	r.credits = r.credits[:0]
	if r.entries != nil {
		r.sendEntries()
	}
	if len(r.inquirers) > 0 {
		r.answerInquirers(false)
	}
}

// onInquirer takes the question of the connection that has replaced this one.
func (r *receipts) onInquirer(q inquiry) {
	r.conn.closer.hangUp(net.ErrClosed) // the answer must stay true
	r.inquirers = append(r.inquirers, q)
	r.noteProgress() // there may have been some since the asker last heard
}

func (r *receipts) noteProgress() {
	if !r.progressTimer.IsSet() {
		r.conn.Set(&r.progressTimer, progressDelay, func() { r.answerInquirers(true) })
	}
}

// answerInquirers answers those who ask for the first time, and after progress all
// for whom there is news.
func (r *receipts) answerInquirers(progress bool) {
	if !r.conn.outboxes.empty() {
		return
	}
	r.inquirers = slices.DeleteFunc(r.inquirers, func(q inquiry) bool {
		if q.follow && !progress {
			return false
		}
		answer := fates(r.history, q.about)
		if q.follow && len(stillRunning(answer)) == len(q.about) {
			return false
		}
		q.reply.Send(answer)
		return true
	})
}

// onInquiry takes the client's question about a connection that it has lost.
func (r *receipts) onInquiry(f *codec.Frame) {
	switch s := r.conn.socket; {
	case !s.Receipts():
	case f.ID == s.Theirs.Connection || r.inquiries >= maxInquiries:
		s.Send(&codec.Frame{Kind: codec.Receipt, Flags: codec.End, ID: f.ID, Body: fates(nil, f.Body)})
	default:
		r.inquire(recordKey{s.Theirs.Client, f.ID}, inquiry{about: f.Body})
	}
}

// inquire passes on the fates of a lost connection's requests, until none is running.
func (r *receipts) inquire(key recordKey, q inquiry) {
	n := r.conn
	count := func(change int) {
		r.inquiries += change
		n.account.add(&n.account.of(nil).replies, change*len(q.about), 0)
	}
	count(1)
	archive, answer := n.server.archive, []byte(nil)
	n.Go(func(ctx context.Context) { answer = askAbout(ctx, archive, key, q) }, func() {
		count(-1)
		n.active = n.Now
		running := stillRunning(answer)
		f := codec.Frame{Kind: codec.Receipt, ID: key.number, Body: answer}
		if !q.follow {
			f.Flags = codec.End
		}
		n.socket.Send(&f)
		if len(running) > 0 && n.socket.Open() {
			r.inquire(key, inquiry{about: running, follow: true})
		}
	})
}
