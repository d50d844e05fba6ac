// Package hbase is the RPC of HBase 2 as a conn.Wire.
//
// A protocol is named for its protobuf service, and its version is not sent. Its
// codec is protobuf.Codec, or Codec if it has cell blocks. A Java exception is an
// error of the dispatch.Kind that its class names.
package hbase

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// CellCodecHeader is in Info.Headers if the client takes cell blocks, and names
// their codec. If it is absent, cells must travel inside the message.
const CellCodecHeader = "hbase-cell-codec"

const (
	magic = "HBas"

	authSimple   = 0x50
	authKerberos = 0x51
	authToken    = 0x52
	// goSimple is SASL's status of success, and the length -88.
	goSimple = "\x00\x00\x00\x00\xff\xff\xff\xa8"
)

// Wire is the format. The zero value works for a server.
type Wire struct {
	// Service is the one protocol that a client calls, such as "ClientService".
	Service string
	// User is the name that a client claims; by default, that of the process's user.
	// A server finds it in Peer.Claim, and has no proof of it.
	User string
	// CellCodec is the Java class of the format of cell blocks; by default,
	// KeyValueCodec. A server refuses a client that names another.
	CellCodec string
}

func (w Wire) cellCodec() string { return cmp.Or(w.CellCodec, hbase+"codec.KeyValueCodec") }

// Check implements conn.Wire.
func (Wire) Check() error { return nil }

// Confidential implements conn.Wire.
func (Wire) Confidential() bool { return false }

// Matches implements conn.Wire.
func (Wire) Matches(first []byte) bool { return string(first) == magic }

// Accept implements conn.Wire.
func (w Wire) Accept(rw *wire.Handshake, offered *bridge.Table, admit func(codec.Hello) codec.Hello) (wire.Session, error) {
	if err := acceptPreamble(rw); err != nil {
		return nil, err
	}
	var h connectionHeader
	frame, err := javarpc.ReadFrame(rw)
	if err == nil {
		err = h.parse(frame)
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil, err
	case err != nil:
		return nil, refuse(rw, fatalConnection, err.Error())
	}
	if ours := admit(codec.Hello{Claim: h.user}); ours.Fault != nil {
		_ = refuse(rw, accessDenied, ours.Fault.Message)
		return nil, bridge.FromFault(ours.Fault)
	}
	s := newServerSession(offered, h)
	switch {
	case len(s.codecs) == 0:
		return nil, refuse(rw, unknownService, fmt.Sprintf("no service %.100q here", h.service))
	case h.cellCodec != "" && h.cellCodec != w.cellCodec():
		return nil, refuse(rw, unsupportedCodec, fmt.Sprintf("cell blocks are in %s here, not in %.100q", w.cellCodec(), h.cellCodec))
	case h.compressor != "":
		return nil, refuse(rw, unsupportedCompression, "this server does not compress cell blocks")
	}
	return s, nil
}

// acceptPreamble tells a client that asks for SASL to go on without it. Another
// method of authentication would have its rounds here.
func acceptPreamble(rw io.ReadWriter) error {
	var preamble [6]byte
	if _, err := io.ReadFull(rw, preamble[:]); err != nil {
		return err
	}
	switch version, auth := preamble[4], preamble[5]; {
	case version != 0:
		return refuse(rw, wrongVersion, fmt.Sprintf("this server speaks version 0 of HBase RPC, not %d", version))
	case auth == authSimple:
		return nil
	case auth != authKerberos && auth != authToken:
		return refuse(rw, badAuth, fmt.Sprintf("there is no authentication method %d", auth))
	}
	if _, err := io.WriteString(rw, goSimple); err != nil {
		return err
	}
	_, err := javarpc.ReadFrame(rw) // its first token
	return err
}

// refuse ends a handshake, and returns what it has told the peer.
func refuse(w io.Writer, class, message string) error {
	_, _ = w.Write(appendException(nil, noID, exception{class, message, true})) // the connection ends either way
	return errors.New(message)
}

// Connect implements conn.Wire. A server says nothing unless it refuses.
func (w Wire) Connect(rw *wire.Handshake, hello codec.Hello) (wire.Session, codec.Hello, error) {
	if w.Service == "" {
		return nil, codec.Hello{}, javarpc.Refuse(`an HBase connection is for one service; set hbase.Wire.Service, such as "ClientService"`)
	}
	user, err := javarpc.User(w.User, hello)
	if err != nil {
		return nil, codec.Hello{}, err
	}
	buf, start := javarpc.Begin(append([]byte(magic), 0, authSimple))
	buf = javarpc.AppendBytes(buf, 1, javarpc.AppendBytes(nil, 1, user))
	buf = javarpc.AppendBytes(buf, 2, w.Service)
	buf = javarpc.AppendBytes(buf, 3, w.cellCodec())
	_, err = rw.Write(javarpc.End(buf, start, nil))
	return clientSession{w.Service}, codec.Hello{}, err
}

type connectionHeader struct{ user, service, cellCodec, compressor string }

func (h *connectionHeader) parse(message []byte) error {
	f := javarpc.Read(message)
	for f.Next() {
		switch f.Num {
		case 1:
			h.user = string(f.Nested().Find(1).Bytes)
		case 2:
			h.service = string(f.Bytes)
		case 3:
			h.cellCodec = string(f.Bytes)
		case 4:
			h.compressor = string(f.Bytes)
		}
	}
	return f.Err
}
