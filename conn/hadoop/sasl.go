package hadoop

import (
	"fmt"
	"io"
	"slices"

	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// This file is all of authentication. SIMPLE is the only method; another would add
// its rounds of challenge and response to acceptAuth and connectAuth.

const (
	authNone = 0
	authSASL = 0xdf

	saslSuccess   = 0
	saslNegotiate = 1
	saslInitiate  = 2

	simple = "SIMPLE"
)

// saslMessage is an RpcSaslProto.
type saslMessage struct {
	state   uint64
	methods []string
	simple  []byte // the offer of SIMPLE, which a client must repeat exactly
}

func parseSASL(message []byte) (m saslMessage, err error) {
	f := javarpc.Read(message)
	for f.Next() {
		switch f.Num {
		case 2:
			m.state = f.Int
		case 4:
			if method := string(f.Nested().Find(1).Bytes); method == simple {
				m.simple = f.Bytes
			} else if len(m.methods) < 8 {
				m.methods = append(m.methods, method)
			}
		}
	}
	return m, f.Err
}

// acceptAuth tells a client that asks for SASL to go on without it.
func acceptAuth(rw io.ReadWriter, auth byte) error {
	if auth == authNone {
		return nil
	}
	if auth != authSASL {
		return refuse(rw, noID, exception{fatalUnauthorized, ipc + "IpcException", fmt.Sprint("Unknown auth protocol:", auth)})
	}
	_, message, err := readControl(rw, saslID)
	if err != nil {
		return err
	}
	if m, err := parseSASL(message); err != nil || m.state != saslNegotiate {
		return refuse(rw, saslID, exception{fatalUnauthorized, string(ErrAccessControl),
			"this server has only SIMPLE authentication, and no Kerberos or tokens"})
	}
	buf, start := javarpc.Begin(nil)
	buf = appendReplyHeader(buf, saslID, statusSuccess, exception{}, nil, noRetries)
	buf = appendDelimited(buf, javarpc.AppendInt(nil, 2, saslSuccess))
	_, err = rw.Write(javarpc.End(buf, start, nil))
	return err
}

// connectAuth opens a connection, and returns what must be sent before the context.
// It always asks for SASL, so that a refusal comes before any call is sent.
func connectAuth(rw io.ReadWriter) (last []byte, err error) {
	preamble := append([]byte(magic), version, 0, authSASL)
	if _, err := rw.Write(appendControl(preamble, saslID, nil, javarpc.AppendInt(nil, 2, saslNegotiate))); err != nil {
		return nil, err
	}
	frame, err := javarpc.ReadFrame(rw)
	if err != nil {
		return nil, fmt.Errorf("no answer to the handshake: %w", err)
	}
	var h replyHeader
	if frame, err = h.parse(frame, len(frame)); err == nil && h.status != statusSuccess {
		return nil, bridge.FromFault(h.fault())
	}
	var m saslMessage
	if err == nil {
		frame, _, err = javarpc.Delimited(frame)
	}
	if err == nil {
		m, err = parseSASL(frame)
	}
	switch {
	case err != nil || h.id != saslID || !slices.Contains([]uint64{saslSuccess, saslNegotiate}, m.state):
		return nil, javarpc.Refuse("the server does not speak Hadoop IPC")
	case m.state == saslSuccess:
		return nil, nil
	case m.simple == nil:
		return nil, dispatch.Errorf(dispatch.Unauthenticated, dispatch.NotRun,
			"the server demands one of %.40q, and this client has only SIMPLE authentication", m.methods)
	}
	return appendControl(nil, saslID, nil, javarpc.AppendBytes(javarpc.AppendInt(nil, 2, saslInitiate), 4, m.simple)), nil
}
