package javarpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/mechanism"
	"github.com/stagecoach/stagecoach/conn/internal/wire"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/dispatch"
)

// These are the classes of a refused token and a refused ticket.
const (
	invalidToken = "org.apache.hadoop.security.token.SecretManager$InvalidToken"
	saslFailure  = "javax.security.sasl.SaslException"
)

// Security makes the decisions of a sasl.Config that are the same on both wires.
type Security sasl.Config

// On reports whether there is more than SIMPLE.
func (s Security) On() bool { return s.Kerberos != nil || s.Token != nil || s.Password != nil }

// AdmitsSimple reports whether a server takes a client that proves nothing.
func (s Security) AdmitsSimple() bool { return !s.On() || s.AllowSimple }

// Levels returns the protection that this side accepts.
func (s Security) Levels() sasl.Protection { return cmp.Or(s.Protection, sasl.Privacy) }

// Confidential reports that every connection is encrypted.
func (s Security) Confidential() bool { return !s.AdmitsSimple() && s.Levels() == sasl.Privacy }

// Check refuses settings that would leave a connection less safe than they suggest.
func (s Security) Check() error {
	switch {
	case s.Protection > sasl.Authentication|sasl.Integrity|sasl.Privacy:
		return fmt.Errorf("sasl.Config.Protection is %d, which is no set of levels", uint8(s.Protection))
	case !s.On() && s.Protection != 0:
		return errors.New("sasl.Config has a Protection, and none of Kerberos, Token and Password to give it")
	case s.Kerberos == nil && (s.ServerPrincipal != "" || s.MayActFor != nil):
		return errors.New("sasl.Config has a ServerPrincipal or a MayActFor, and no Kerberos")
	}
	return nil
}

// Proof is how a client has shown who it is. The zero value is SIMPLE.
type Proof struct {
	*mechanism.Result
	ByToken bool
}

// Identify returns the hello of a client that has named itself user after its proof.
// The name of another user is a request to act for that one. It sets h.Recheck.
func (s Security) Identify(h *wire.Handshake, p Proof, user string) (codec.Hello, error) {
	switch {
	case p.Result == nil:
		return codec.Hello{Claim: user}, nil
	case user == "" || user == p.User:
		h.Recheck = p.Recheck
		return codec.Hello{Identity: p.User}, nil
	case p.ByToken:
		return codec.Hello{}, fmt.Errorf("the token is that of %s, and cannot act for %.100q", p.User, user)
	}
	peer := h.Peer
	peer.Identity = p.User
	h.Recheck = func(context.Context) error {
		if s.MayActFor == nil || !s.MayActFor(peer, user) {
			return fmt.Errorf("%s may not act for %.100q", peer.Identity, user)
		}
		return nil
	}
	return codec.Hello{Identity: user, RealUser: p.User}, h.Recheck(h.Context)
}

// Refusal returns the class and the text with which a server refuses a proof. An error
// of the hook for passwords keeps its kind, and one that is Unavailable gets the class busy.
func (p Proof) Refusal(err error, busy string) (class, text string) {
	text = fmt.Sprintf("%.2000s", err.Error())
	declared, isDeclared := errors.AsType[dispatch.Declared](err)
	switch passing := errors.Is(err, dispatch.Unavailable); {
	case isDeclared:
		return declared.ErrorKind(), Text(declared.ErrorKind(), text)
	case passing && p.ByToken:
		return busy, text
	case passing: // the trouble is with the server's own login, whose files are not the peer's business
		return busy, "the server cannot check Kerberos tickets now; its log says why"
	case p.ByToken:
		return invalidToken, text
	}
	return saslFailure, text
}

// Passing reports whether a server's refusal of a hello may not last, so that the
// client should try again.
func Passing(f *codec.Fault) bool { return MeaningOf(f).Code == dispatch.Unavailable }

// Wrapping is the wrap.Codec of a connection at auth-int or auth-conf. Each wire puts
// its own envelope around a token.
type Wrapping struct {
	*mechanism.Result
	// Enclose turns the token at buf[start:] into the content of a frame, and Open undoes that.
	Enclose func(buf []byte, start int) []byte
	Open    func(frame []byte) (token []byte, err error)
}

// Wrap implements wrap.Codec.
func (w Wrapping) Wrap(dst, plain []byte) []byte {
	for len(plain) > 0 {
		size := min(len(plain), w.MaxPlain)
		buf, start := Begin(dst)
		buf = w.Layer.Wrap(buf, plain[:size])
		dst, plain = End(w.Enclose(buf, start), start, nil), plain[size:]
	}
	return dst
}

// Unwrap implements wrap.Codec.
func (w Wrapping) Unwrap(frame []byte) ([]byte, error) {
	token, err := w.Open(frame)
	if err != nil {
		return nil, err
	}
	return w.Layer.Unwrap(token)
}
