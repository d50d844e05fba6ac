// Package wiretest feeds bytes to a wire format as a connection would, for fuzzing.
package wiretest

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"testing"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// Tokens secures either side. No fixed bytes get past its random nonces.
var Tokens = sasl.Config{
	Token:    func(context.Context) (sasl.Token, error) { return sasl.Token{Password: []byte("secret")}, nil },
	Password: func(context.Context, []byte) (string, []byte, error) { return "alice", []byte("secret"), nil },
}

type socket struct {
	io.Reader
	io.Writer
}

// Server gives data to the server's side of w, and answers each request that it
// decodes. It returns how many those were.
func Server(t testing.TB, w conn.Wire, offered *bridge.Table, data []byte) int {
	in := bytes.NewBuffer(data)
	s, err := w.Accept(&wire.Handshake{ReadWriter: socket{in, io.Discard}, Context: t.Context()}, offered, func(codec.Hello) codec.Hello { return codec.Hello{} })
	if err != nil {
		return 0
	}
	return decode(t, s, in.Bytes(), func(f *codec.Frame) {
		if f.Kind == codec.Call && f.Route == nil {
			t.Fatal("a call has no route")
		}
		reply := codec.Frame{Kind: codec.Reply, ID: f.ID, Attempt: f.Attempt, Route: f.Route, Fault: f.Fault, Body: f.Body}
		if out, body := s.Append(nil, &reply); int(binary.BigEndian.Uint32(out)) != len(out)-4+len(body) {
			t.Fatal("a reply misstates its length")
		}
	})
}

// Client gives data to the client's side of w, and returns how many frames it decodes.
func Client(t testing.TB, w conn.Wire, data []byte) int {
	in := bytes.NewBuffer(data)
	s, _, err := w.Connect(&wire.Handshake{ReadWriter: socket{in, io.Discard}, Context: t.Context()}, codec.Hello{})
	if err != nil {
		return 0
	}
	return decode(t, s, in.Bytes(), func(f *codec.Frame) {
		if f.Kind != codec.Reply && f.Fault == nil {
			t.Fatal("a frame is neither a reply nor an error")
		}
	})
}

func decode(t testing.TB, s wire.Session, data []byte, each func(*codec.Frame)) (frames int) {
	for ; len(data) >= 4; frames++ {
		size := int(min(binary.BigEndian.Uint32(data), 1<<30))
		data = data[4:]
		held := data[:min(len(data), size, codec.MaxHeader)]
		var f codec.Frame
		header, err := s.Decode(held, size, &f)
		if err != nil {
			break
		}
		if header < 0 || header > len(held) {
			t.Fatalf("a header of %d bytes in %d", header, len(held))
		}
		if size > len(data) {
			break
		}
		f.Body = append(f.Body, data[header:size]...)
		if f.Kind != codec.Skip {
			each(&f)
		}
		data = data[size:]
	}
	return frames
}
