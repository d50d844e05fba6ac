package hadoop

import (
	"errors"
	"slices"

	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/mechanism"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
)

// This file has the messages of SASL. The client asks to negotiate, the server makes
// its offers, and the client initiates one. Challenges and responses follow until
// the server reports success. At auth-int and auth-conf, all later frames are wraps.

const (
	authNone = 0
	authSASL = 0xdf

	saslSuccess   = 0
	saslNegotiate = 1
	saslInitiate  = 2
	saslChallenge = 3
	saslResponse  = 4
	saslWrap      = 5

	methodSimple   = "SIMPLE"
	methodToken    = "TOKEN"
	methodKerberos = "KERBEROS"

	maxOffers = 8
)

// saslMessage is an RpcSaslProto. Its slices are part of what was parsed.
type saslMessage struct {
	state  uint64
	token  []byte // nil if there is none
	offers []offer
}

// offer is a SaslAuth. A client repeats the one that it picks, without the challenge.
type offer struct {
	method, mechanism string
	// An empty field differs from a missing one, which is nil.
	protocol, server, challenge []byte
}

// service returns a principal without its realm, or the URI of a digest.
func (o offer) service() string { return string(o.protocol) + "/" + string(o.server) }

func parseSASL(message []byte) (m saslMessage, err error) {
	f := javarpc.Read(message)
	for f.Next() {
		switch {
		case f.Num == 2:
			m.state = f.Int
		case f.Num == 3:
			m.token = f.Bytes
		case f.Num == 4 && len(m.offers) < maxOffers:
			o := f.Nested()
			m.offers = append(m.offers, offer{string(o.Find(1).Bytes), string(o.Find(2).Bytes), o.Find(3).Bytes, o.Find(4).Bytes, o.Find(5).Bytes})
		}
	}
	return m, f.Err
}

func (m saslMessage) encode() []byte {
	message := appendPresent(javarpc.AppendInt(nil, 2, m.state), 3, m.token)
	for _, o := range m.offers {
		auth := javarpc.AppendBytes(javarpc.AppendBytes(nil, 1, o.method), 2, o.mechanism)
		auth = appendPresent(appendPresent(appendPresent(auth, 3, o.protocol), 4, o.server), 5, o.challenge)
		message = javarpc.AppendBytes(message, 4, auth)
	}
	return message
}

func appendPresent(buf []byte, num byte, v []byte) []byte {
	if v == nil {
		return buf
	}
	return javarpc.AppendBytes(buf, num, v)
}

func (m saslMessage) find(method string) (o offer, found bool) {
	i := slices.IndexFunc(m.offers, func(o offer) bool { return o.method == method })
	if i < 0 {
		return o, false
	}
	return m.offers[i], true
}

func (m saslMessage) methods() (names []string) {
	for _, o := range m.offers {
		names = append(names, o.method)
	}
	return names
}

// clientSASLHeader and serverSASLHeader return what stands before each message.
func clientSASLHeader() []byte {
	h := requestHeader{kind: kindProtobuf, id: saslID, retries: noRetries}
	return h.append(nil)
}

func serverSASLHeader() []byte {
	return appendReplyHeader(nil, saslID, statusSuccess, exception{}, nil, noRetries)
}

func appendSASL(buf, header []byte, m saslMessage) []byte {
	buf, start := javarpc.Begin(buf)
	return javarpc.End(appendDelimited(append(buf, header...), m.encode()), start, nil)
}

// protect wraps the connection if the exchange has agreed on that. header is the
// one that this side sends.
func protect(h *wire.Handshake, r *mechanism.Result, header []byte) {
	if r == nil || r.Layer == nil {
		return
	}
	enclose := func(buf []byte, start int) []byte {
		buf = slices.Insert(javarpc.Delimit(buf, start), start, 2<<3, saslWrap, 3<<3|2)
		return slices.Insert(javarpc.Delimit(buf, start), start, header...)
	}
	h.Wrap(javarpc.Wrapping{Result: r, Enclose: enclose, Open: openWrap})
}

// openWrap passes over the frame's header, which nobody has signed.
func openWrap(frame []byte) ([]byte, error) {
	_, rest, _ := javarpc.Delimited(frame) // after an error there is no rest, and so no message
	message, _, err := javarpc.Delimited(rest)
	m, messageErr := parseSASL(message)
	if err != nil || messageErr != nil || m.state != saslWrap {
		return nil, errors.New("the frame holds no token, and the connection takes only wrapped frames")
	}
	return m.token, nil
}
