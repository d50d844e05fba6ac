package hbase

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/mechanism"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// Accept implements conn.Wire.
func (w Wire) Accept(h *wire.Handshake, offered *bridge.Table, admit func(codec.Hello) codec.Hello) (wire.Session, error) {
	auth, err := acceptPreamble(h, w.security())
	if err != nil {
		return nil, err
	}
	proof, err := acceptAuth(h, w.security(), auth)
	if err != nil {
		return nil, err
	}
	protect(h, proof.Result)

	var header connectionHeader
	frame, err := javarpc.ReadFrame(h)
	if err == nil {
		err = header.parse(frame)
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil, err
	case err != nil:
		return nil, refuse(h, fatalConnection, err.Error())
	}
	theirs, err := w.security().Identify(h, proof, header.user)
	if err != nil {
		return nil, refuse(h, accessDenied, err.Error())
	}
	if ours := admit(theirs); ours.Fault != nil {
		class := accessDenied
		if javarpc.Passing(ours.Fault) {
			class = notRunning
		}
		return nil, refuse(h, class, ours.Fault.Message)
	}
	s := newServerSession(offered, header)
	switch {
	case len(s.codecs) == 0:
		return nil, refuse(h, unknownService, fmt.Sprintf("no service %.100q here", header.service))
	case header.cellCodec != "" && header.cellCodec != w.cellCodec():
		return nil, refuse(h, unsupportedCodec, fmt.Sprintf("the codec of cell blocks is %s here, not %.100q", w.cellCodec(), header.cellCodec))
	case header.compressor != "":
		return nil, refuse(h, unsupportedCompression, "this server does not compress cell blocks")
	case header.asksForAES && proof.Result != nil && proof.Protection == sasl.Privacy:
		_, err = h.Write(appendSized(nil, "")) // an answer without keys keeps the client to SASL's cipher
	}
	return s, err
}

// acceptPreamble answers a client's questions, and returns its method of authentication.
func acceptPreamble(rw io.ReadWriter, s javarpc.Security) (auth byte, err error) {
	preamble := make([]byte, 6)
	if _, err := io.ReadFull(rw, preamble); err != nil {
		return 0, err
	}
	if string(preamble) == askSecurity {
		if _, err := rw.Write(principalReply(s)); err != nil {
			return 0, err
		}
		if _, err := io.ReadFull(rw, preamble); err != nil {
			return 0, err
		}
	}
	switch version, auth := preamble[4], preamble[5]; {
	case string(preamble[:4]) != magic:
		// A client knows an older server by these words, and then asks ClientMetaService for the id.
		text := fmt.Sprintf("Expected HEADER=%s but received HEADER=%q", magic, preamble[:4])
		_, _ = rw.Write(appendVerbatim(nil, noID, exception{fatalConnection, text, true})) // the connection ends either way
		if string(preamble) == askRegistry {
			return 0, io.EOF // every such client does this, so it is nothing to warn of
		}
		return 0, errors.New(text)
	case version != 0:
		return 0, refuse(rw, wrongVersion, fmt.Sprintf("this server speaks version 0 of HBase RPC, not %d", version))
	case auth != authSimple && auth != authKerberos && auth != authToken:
		return 0, refuse(rw, badAuth, fmt.Sprintf("there is no authentication method %d", auth))
	}
	return preamble[5], nil
}

// principalReply returns a SecurityPreamableResponse, as HBase spells it.
func principalReply(s javarpc.Security) []byte {
	if s.Kerberos == nil {
		return appendException(nil, noID, exception{securityNotEnabled, "this server has no Kerberos", true})
	}
	header := javarpc.Delimit(javarpc.AppendInt(nil, 1, 1<<32+noID), 0)
	response := javarpc.Delimit(javarpc.AppendBytes(nil, 1, s.Kerberos.Principal()), 0)
	return appendSized(nil, append(header, response...))
}

// acceptAuth has the client prove who it is, if this server asks for that.
func acceptAuth(h *wire.Handshake, s javarpc.Security, auth byte) (none javarpc.Proof, err error) {
	switch {
	case auth == authKerberos && s.Kerberos != nil:
		return acceptSASL(h, mechanism.GSSAPIServer(s.Kerberos.Accept(), s.Levels()), javarpc.Proof{})
	case auth == authToken && s.Password != nil:
		return acceptSASL(h, mechanism.DigestServer(s.Password, digestURI, s.Levels()), javarpc.Proof{ByToken: true})
	case auth == authSimple && s.AdmitsSimple():
		return none, nil
	case auth == authSimple:
		return none, refuse(h, accessDenied, "SIMPLE authentication is not enabled")
	case !s.AdmitsSimple():
		return none, refuseSASL(h, accessDenied, "this server does not take "+map[byte]string{authKerberos: "Kerberos", authToken: "tokens"}[auth])
	}
	if err := binary.Write(h, binary.BigEndian, [2]int32{0, goSimple}); err != nil {
		return none, err
	}
	_, err = javarpc.ReadFrame(h) // the client's first token
	return none, err
}

func acceptSASL(h *wire.Handshake, m mechanism.Mechanism, proof javarpc.Proof) (javarpc.Proof, error) {
	for proof.Result == nil {
		token, err := javarpc.ReadFrame(h)
		if err != nil {
			return proof, err
		}
		token, proof.Result, err = m.Step(h.Context, token)
		if err != nil {
			class, text := proof.Refusal(err, notRunning)
			_ = refuseSASL(h, class, text)
			return proof, javarpc.Unproved("%.2000s", err) // the log may get more than the peer
		}
		if token == nil {
			continue
		}
		if _, err := h.Write(appendSized([]byte{0, 0, 0, 0}, token)); err != nil {
			return proof, err
		}
	}
	return proof, nil
}

// refuse and refuseSASL end a handshake, and return what they have told the peer.
func refuse(w io.Writer, class, message string) error {
	_, _ = w.Write(appendException(nil, noID, exception{class, message, true})) // the connection ends either way
	if class == accessDenied {
		return javarpc.Unproved("%s", message)
	}
	return errors.New(message)
}

func refuseSASL(w io.Writer, class, message string) error {
	_, _ = w.Write(appendSized(appendSized([]byte{0, 0, 0, 1}, class), message)) // the connection ends either way
	return javarpc.Unproved("%s", message)
}

type connectionHeader struct {
	user, service, cellCodec, compressor string
	asksForAES                           bool
}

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
		case 6:
			h.asksForAES = true
		}
	}
	return f.Err
}
