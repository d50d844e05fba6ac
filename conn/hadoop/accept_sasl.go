package hadoop

import (
	"fmt"
	"strings"

	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/internal/mechanism"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
)

// acceptAuth has the client prove who it is, if this server asks for that.
func acceptAuth(h *wire.Handshake, s javarpc.Security, auth byte) (none javarpc.Proof, err error) {
	switch {
	case auth != authNone && auth != authSASL:
		return none, refuse(h, noID, exception{fatalUnauthorized, ipc + "IpcException", fmt.Sprint("Unknown auth protocol:", auth)})
	case auth == authNone && s.AdmitsSimple():
		return none, nil
	}
	offers, mechanisms := offersOf(h, s)
	if auth == authNone {
		return none, deny(h, noID, "SIMPLE authentication is not enabled.  Available:%v", offers.methods())
	}
	if _, err := expectSASL(h, saslNegotiate, offers); err != nil {
		return none, err
	}
	if !s.On() { // the client goes on without SASL
		return none, sendSASL(h, saslMessage{state: saslSuccess})
	}
	if err := sendSASL(h, offers); err != nil {
		return none, err
	}
	m, err := expectSASL(h, saslInitiate, offers)
	if err != nil {
		return none, err
	}
	chosen := strings.Join(m.methods(), " ")
	switch {
	case chosen == methodSimple && s.AdmitsSimple():
		return none, nil
	case mechanisms[chosen] == nil:
		return none, deny(h, saslID, "%.40q authentication is not enabled.  Available:%v", chosen, offers.methods())
	}
	proof := javarpc.Proof{ByToken: chosen == methodToken}
	for {
		var reply []byte
		reply, proof.Result, err = mechanisms[chosen].Step(h.Context, m.token)
		switch {
		case err != nil:
			class, text := proof.Refusal(err, string(ErrRetriable))
			_ = refuse(h, saslID, exception{fatalUnauthorized, class, text})
			return none, javarpc.Unproved("%.2000s", err) // the log may get more than the peer
		case proof.Result != nil:
			return proof, sendSASL(h, saslMessage{state: saslSuccess, token: reply})
		}
		if err := sendSASL(h, saslMessage{state: saslChallenge, token: reply}); err != nil {
			return none, err
		}
		m, err = expectSASL(h, saslResponse, offers)
		if err != nil {
			return none, err
		}
	}
}

// offersOf returns the server's offers, best first, and the mechanism of each method.
func offersOf(h *wire.Handshake, s javarpc.Security) (saslMessage, map[string]mechanism.Mechanism) {
	m, mechanisms := saslMessage{state: saslNegotiate}, make(map[string]mechanism.Mechanism)
	if s.Password != nil {
		o := offer{method: methodToken, mechanism: "DIGEST-MD5", protocol: []byte{}, server: []byte("default")}
		mechanisms[o.method] = mechanism.DigestServer(s.Password, o.service(), s.Levels())
		o.challenge, _, _ = mechanisms[o.method].Step(h.Context, nil) // the first step cannot fail
		m.offers = append(m.offers, o)
	}
	if s.Kerberos != nil {
		name, _, _ := strings.Cut(s.Kerberos.Principal(), "@")
		service, host, _ := strings.Cut(name, "/")
		mechanisms[methodKerberos] = mechanism.GSSAPIServer(s.Kerberos.Accept(), s.Levels())
		m.offers = append(m.offers, offer{method: methodKerberos, mechanism: "GSSAPI", protocol: []byte(service), server: []byte(host)})
	}
	if s.AdmitsSimple() {
		m.offers = append(m.offers, offer{method: methodSimple})
	}
	return m, mechanisms
}

func expectSASL(h *wire.Handshake, state uint64, offers saslMessage) (saslMessage, error) {
	_, message, err := readControl(h, saslID)
	if err != nil {
		return saslMessage{}, err
	}
	m, err := parseSASL(message)
	if err != nil || m.state != state {
		return m, deny(h, saslID, "the client's SASL message is out of turn; this server has only %s", strings.Join(offers.methods(), " and "))
	}
	return m, nil
}

func sendSASL(h *wire.Handshake, m saslMessage) error {
	_, err := h.Write(appendSASL(nil, serverSASLHeader(), m))
	return err
}

func deny(h *wire.Handshake, id int32, format string, args ...any) error {
	return refuse(h, id, exception{fatalUnauthorized, string(ErrAccessControl), fmt.Sprintf(format, args...)})
}
