// Package hbase is the RPC of HBase 2 as a conn.Wire.
//
// A protocol is named for its protobuf service, and its version is not sent. Its
// codec is protobuf.Codec, or Codec if it has cell blocks. A Java exception is an
// error of the dispatch.Kind that its class names.
package hbase

import (
	"cmp"

	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/mechanism"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/conn/sasl"
)

// CellCodecHeader is in Info.Headers if the client takes cell blocks, and names
// their codec. If it is absent, cells must travel inside the message.
const CellCodecHeader = "hbase-cell-codec"

// NoCellBlocks is the Wire.CellCodec with which cells travel inside the messages.
const NoCellBlocks = "none"

const (
	magic = "HBas"
	// With these preambles a client asks for the cluster's id, and for the server's principal.
	askRegistry = "Regist"
	askSecurity = "Securi"

	authSimple   = 0x50
	authKerberos = 0x51
	authToken    = 0x52

	// Each SASL message of a server is a status, a length and a token. This length
	// tells the client to go on with SIMPLE.
	goSimple  = -88
	digestURI = "null/default"
)

// Wire is the format. The zero value works for a server, with SIMPLE authentication.
type Wire struct {
	// Security turns on Kerberos or delegation tokens.
	Security sasl.Config
	// Service is the one protocol that a client calls, such as "ClientService".
	Service string
	// User is the name that a client claims with SIMPLE; by default, that of the
	// process's user. A server finds it in Peer.Claim, and has no proof of it. With
	// Kerberos it is a user to act for, which the server must allow.
	User string
	// CellCodec is the Java class of the format of cell blocks, or NoCellBlocks; by
	// default, KeyValueCodec. A server refuses a client that names another.
	CellCodec string
}

func (w Wire) cellCodec() string          { return cmp.Or(w.CellCodec, hbase+"codec.KeyValueCodec") }
func (w Wire) security() javarpc.Security { return javarpc.Security(w.Security) }

// Check implements conn.Wire.
func (w Wire) Check() error { return w.security().Check() }

// Confidential implements conn.Wire.
func (w Wire) Confidential() bool { return w.security().Confidential() }

// AdmitsAnonymous implements conn.Wire.
func (w Wire) AdmitsAnonymous() bool { return w.security().AdmitsSimple() }

// Matches implements conn.Wire.
func (Wire) Matches(first []byte) bool {
	return string(first) == magic || string(first) == askRegistry[:4] || string(first) == askSecurity[:4]
}

// protect wraps the connection if the exchange has agreed on that. A frame is a bare token.
func protect(h *wire.Handshake, r *mechanism.Result) {
	if r != nil && r.Layer != nil {
		h.Wrap(javarpc.Wrapping{
			Result:  r,
			Enclose: func(buf []byte, _ int) []byte { return buf },
			Open:    func(frame []byte) ([]byte, error) { return frame, nil },
		})
	}
}

// appendSized adds b after its length.
func appendSized[T string | []byte](buf []byte, b T) []byte {
	buf, start := javarpc.Begin(buf)
	return javarpc.End(append(buf, b...), start, nil)
}
