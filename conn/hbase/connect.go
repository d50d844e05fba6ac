package hbase

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/mechanism"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// Connect implements conn.Wire. After SASL, a server says nothing unless it refuses.
func (w Wire) Connect(h *wire.Handshake, hello codec.Hello) (wire.Session, codec.Hello, error) {
	if w.Service == "" {
		return nil, codec.Hello{}, javarpc.Refuse(`an HBase connection is for one service; set hbase.Wire.Service, such as "ClientService"`)
	}
	if err := javarpc.CheckHello(hello); err != nil {
		return nil, codec.Hello{}, err
	}
	proof, err := connectAuth(h, w.security())
	if err != nil {
		return nil, codec.Hello{}, err
	}
	protect(h, proof.Result)
	user, err := w.security().User(w.User, proof)
	if err != nil {
		return nil, codec.Hello{}, err
	}
	_, err = h.Write(appendSized(nil, w.connectionHeader(user)))
	return clientSession{w.Service, proof.Result == nil}, codec.Hello{}, err
}

func (w Wire) connectionHeader(user string) (header []byte) {
	if user != "" {
		header = javarpc.AppendBytes(header, 1, javarpc.AppendBytes(nil, 1, user))
	}
	header = javarpc.AppendBytes(header, 2, w.Service)
	if w.CellCodec != NoCellBlocks {
		header = javarpc.AppendBytes(header, 3, w.cellCodec())
	}
	return javarpc.AppendBytes(header, 5, versionInfo())
}

// versionInfo names the HBase whose client this one is like. A server takes a client
// without it for an old one: it hides why a request is too large, and does not limit
// the size of replies.
func versionInfo() (info []byte) {
	for i, required := range []string{"2.6.3", "stagecoach", "", "", "", ""} {
		info = javarpc.AppendBytes(info, byte(i+1), required)
	}
	return javarpc.AppendInt(javarpc.AppendInt(info, 7, 2), 8, 6)
}

func preamble(auth byte) []byte { return append([]byte(magic), 0, auth) }

// connectAuth prefers a token, as Java does.
func connectAuth(h *wire.Handshake, s javarpc.Security) (proof javarpc.Proof, err error) {
	if !s.On() {
		_, err := h.Write(preamble(authSimple))
		return proof, err
	}
	token, err := s.HeldToken(h.Context)
	if err != nil {
		return proof, err
	}
	if token != nil {
		proof.ByToken = true
		proof.Result, err = connectSASL(h, mechanism.DigestClient(*token, digestURI, s.Levels()), preamble(authToken))
		return proof, err
	}
	m, err := s.ForHost(h.Context, h.Host)
	if err != nil {
		return proof, err
	}
	proof.Result, err = connectSASL(h, m, preamble(authKerberos))
	return proof, err
}

// connectSASL sends its first token after prefix.
func connectSASL(h *wire.Handshake, m mechanism.Mechanism, prefix []byte) (*mechanism.Result, error) {
	var theirs []byte
	for {
		ours, result, err := m.Step(h.Context, theirs)
		if err != nil {
			return nil, javarpc.StepError(err)
		}
		if ours != nil {
			_, err = h.Write(appendSized(prefix, ours))
		}
		if err != nil || result != nil {
			return result, err
		}
		prefix = nil
		theirs, err = readSASL(h)
		if _, oversized := errors.AsType[javarpc.Oversized](err); oversized {
			return nil, notHBase()
		}
		if err != nil {
			return nil, err
		}
	}
}

// readSASL returns the server's next token, or its refusal.
func readSASL(r io.Reader) ([]byte, error) {
	var status int32
	if err := binary.Read(r, binary.BigEndian, &status); err != nil {
		return nil, fmt.Errorf("no answer to the handshake: %w", err)
	}
	if status != 0 && status != 1 {
		return nil, notHBase()
	}
	token, err := javarpc.ReadFrame(r)
	size, _ := errors.AsType[javarpc.Oversized](err)
	switch {
	case int32(size) == goSimple:
		return nil, javarpc.NoFallback()
	case err != nil || status == 0:
		return token, err
	}
	class := string(token)
	message, _ := javarpc.ReadFrame(r) // Java sends none for some exceptions, and the class says enough
	meaning := cmp.Or(ofSASL[class], javarpc.NotRun(dispatch.Unauthenticated))
	return nil, bridge.FromFault(meaning.Fault(class, message))
}

func notHBase() error { return javarpc.Refuse("the server does not speak HBase RPC with SASL") }
