package hadoop

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/mechanism"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

// Connect implements conn.Wire.
func (w Wire) Connect(h *wire.Handshake, hello codec.Hello) (wire.Session, codec.Hello, error) {
	if err := javarpc.CheckHello(hello); err != nil {
		return nil, codec.Hello{}, err
	}
	proof, err := connectAuth(h, w.security())
	if err != nil {
		return nil, codec.Hello{}, err
	}
	protect(h, proof.Result, clientSASLHeader())
	user, err := w.security().User(w.User, proof)
	if err != nil {
		return nil, codec.Hello{}, err
	}
	id := sha256.Sum256([]byte(hello.Client))
	s := &clientSession{client: id[:idSize]}
	_, err = h.Write(appendControl(nil, contextID, s.client, appendContext(nil, user, w.Protocol)))
	return s, codec.Hello{}, err
}

func appendContext(buf []byte, user, protocol string) []byte {
	var info []byte
	if user != "" {
		info = javarpc.AppendBytes(nil, 1, user)
	}
	buf = javarpc.AppendBytes(buf, 2, info)
	if protocol != "" {
		buf = javarpc.AppendBytes(buf, 3, protocol)
	}
	return buf
}

// connectAuth always asks for SASL, so that a refusal comes before any call is sent.
func connectAuth(h *wire.Handshake, s javarpc.Security) (none javarpc.Proof, err error) {
	preamble := append([]byte(magic), version, 0, authSASL)
	offers, err := askSASL(h, preamble, saslMessage{state: saslNegotiate})
	switch {
	case err != nil:
		return none, err
	case offers.state == saslSuccess && s.On():
		return none, javarpc.NoFallback()
	case offers.state == saslSuccess:
		return none, nil
	case offers.state != saslNegotiate:
		return none, notHadoop()
	case s.On():
		return prove(h, s, offers)
	}
	simple, offered := offers.find(methodSimple)
	if !offered {
		return none, javarpc.Unproved("the server demands one of %.40q, and this client has only SIMPLE authentication; set Wire.Security", offers.methods())
	}
	_, err = h.Write(appendSASL(nil, clientSASLHeader(), saslMessage{state: saslInitiate, offers: []offer{simple}})) // this gets no answer
	return none, err
}

// choose prefers a token, as Java does.
func choose(h *wire.Handshake, s javarpc.Security, offers saslMessage) (offer, mechanism.Mechanism, error) {
	token, err := s.HeldToken(h.Context)
	if err != nil {
		return offer{}, nil, err
	}
	if o, offered := offers.find(methodToken); offered && token != nil {
		return o, mechanism.DigestClient(*token, o.service(), s.Levels()), nil
	}
	if o, offered := offers.find(methodKerberos); offered && s.Kerberos != nil {
		m, err := s.ForOffer(h.Context, h.Host, o.service())
		return o, m, err
	}
	return offer{}, nil, javarpc.Unproved("the server offers %.40q, for which this client has no credentials; it does not fall back to SIMPLE", offers.methods())
}

func prove(h *wire.Handshake, s javarpc.Security, offers saslMessage) (proof javarpc.Proof, err error) {
	chosen, m, err := choose(h, s, offers)
	if err != nil {
		return proof, err
	}
	proof.ByToken = chosen.method == methodToken
	theirs := saslMessage{state: saslChallenge, token: chosen.challenge}
	chosen.challenge = nil
	ours := saslMessage{state: saslInitiate, offers: []offer{chosen}}
	for theirs.state == saslChallenge {
		ours.token, proof.Result, err = m.Step(h.Context, theirs.token)
		if err != nil {
			return proof, javarpc.StepError(err)
		}
		theirs, err = askSASL(h, nil, ours)
		if err != nil {
			return proof, err
		}
		ours = saslMessage{state: saslResponse}
	}
	if proof.Result == nil && len(theirs.token) > 0 {
		_, proof.Result, err = m.Step(h.Context, theirs.token)
	}
	if err == nil && (theirs.state != saslSuccess || proof.Result == nil) {
		err = errors.New("the server ended the SASL exchange before it had proved itself")
	}
	return proof, javarpc.StepError(err)
}

// askSASL sends a message after prefix, and returns the server's answer.
func askSASL(h *wire.Handshake, prefix []byte, question saslMessage) (answer saslMessage, err error) {
	if _, err := h.Write(appendSASL(prefix, clientSASLHeader(), question)); err != nil {
		return answer, err
	}
	frame, err := javarpc.ReadFrame(h)
	size, oversized := errors.AsType[javarpc.Oversized](err)
	switch {
	case oversized && size == math.MaxUint32:
		return answer, javarpc.Refuse("the server speaks a version of Hadoop IPC other than %d", version)
	case oversized:
		return answer, javarpc.Refuse("the server does not speak Hadoop IPC; is this its HTTP port?")
	case err != nil:
		return answer, fmt.Errorf("no answer to the handshake: %w", err)
	}
	var header replyHeader
	rest, err := header.parse(frame, len(frame))
	if err != nil {
		return answer, notHadoop()
	}
	if header.status != statusSuccess {
		return answer, bridge.FromFault(header.fault())
	}
	message, _, err := javarpc.Delimited(rest)
	answer, answerErr := parseSASL(message)
	if err != nil || answerErr != nil || header.id != saslID {
		return answer, notHadoop()
	}
	return answer, nil
}

func notHadoop() error { return javarpc.Refuse("the server does not speak Hadoop IPC") }
