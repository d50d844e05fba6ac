package echo

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"runtime"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// The floor for Stagecoach's shape: the same stages and hand-offs on channels, and the
// caller's context, but no limits, routing, cancellation or errors.
var pipelinePeer = Peer{Name: "pipeline", Floor: true, Serve: servePipeline, Dial: dialPipeline}

type message struct {
	id    uint64
	body  []byte
	reply chan []byte // of a caller's request
}

// batch is what one stage hands the next.
type batch struct {
	messages []message
	from     chan batch // the connection's mailbox
	handled  bool
}

// readBatches passes on all the messages of each read.
func readBatches(c net.Conn, to chan batch) {
	in := bufio.NewReaderSize(c, 64<<10)
	var head [12]byte
	var messages []message
	for {
		if _, err := io.ReadFull(in, head[:]); err != nil {
			return
		}
		m := message{id: binary.BigEndian.Uint64(head[:]), body: make([]byte, binary.BigEndian.Uint32(head[8:]))}
		if _, err := io.ReadFull(in, m.body); err != nil {
			return
		}
		messages = append(messages, m)
		if in.Buffered() == 0 {
			to <- batch{messages: messages, from: to}
			messages = make([]message, 0, len(messages))
			runtime.Gosched()
		}
	}
}

// writeBatches joins all that it has into one write.
func writeBatches(c net.Conn, from chan []message) {
	out := bufio.NewWriterSize(c, 64<<10)
	for messages := range from {
		for _, m := range messages {
			head := binary.BigEndian.AppendUint64(out.AvailableBuffer(), m.id)
			_, _ = out.Write(binary.BigEndian.AppendUint32(head, uint32(len(m.body)))) // a failure shows as a time-out
			_, _ = out.Write(m.body)
		}
		if len(from) == 0 {
			_ = out.Flush()
		}
	}
}

func servePipeline(Setup, *tls.Config) (harness.Endpoint, error) {
	const room = 4096 // more than any workload has in flight, so the cycle cannot block
	dispatcher, handler := make(chan batch, room), make(chan batch, room)
	go func() {
		for b := range dispatcher {
			if b.handled {
				b.from <- b
			} else {
				handler <- b
			}
		}
	}()
	go func() {
		for b := range handler {
			b.handled = true
			dispatcher <- b
		}
	}()
	return harness.AcceptEach(func(c net.Conn) {
		mailbox, responder := make(chan batch, 512), make(chan []message, 512)
		go readBatches(c, mailbox)
		go writeBatches(c, responder)
		for b := range mailbox {
			if b.handled {
				responder <- b.messages
			} else {
				dispatcher <- b
			}
		}
	})
}

func dialPipeline(_ Setup, e harness.Endpoint) (Client, error) {
	c, err := net.Dial("tcp", e.Addr)
	if err != nil {
		return nil, err
	}
	mailbox, responder := make(chan batch, 512), make(chan []message, 512)
	go readBatches(c, mailbox)
	go writeBatches(c, responder)
	go matchReplies(mailbox, responder)
	return func() (Caller, error) {
		request := []message{{reply: make(chan []byte, 1)}}
		return func(ctx context.Context, body []byte) ([]byte, error) {
			request[0].body = body
			mailbox <- batch{messages: request}
			select {
			case reply := <-request[0].reply:
				return reply, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}, nil
	}, nil
}

// matchReplies is the client's loop.
func matchReplies(mailbox chan batch, responder chan []message) {
	pending := map[uint64]chan []byte{}
	var out []message
	var id uint64
	woken := 0
	for b := range mailbox {
		for _, m := range b.messages {
			if m.reply == nil {
				pending[m.id] <- m.body
				delete(pending, m.id)
				woken++
				continue
			}
			id++
			woken--
			pending[id] = m.reply
			out = append(out, message{id: id, body: m.body})
		}
		if len(out) > 0 && len(mailbox) == 0 && woken > 0 {
			runtime.Gosched()
		}
		if len(out) > 0 && len(mailbox) == 0 {
			responder <- out
			out, woken = make([]message, 0, len(out)), 0
		}
	}
}
