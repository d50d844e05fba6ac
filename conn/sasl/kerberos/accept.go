package kerberos

import (
	"context"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/stagecoach/stagecoach/dispatch"
)

// anonymous is the name in a ticket that a KDC may give to anybody (RFC 8062).
const anonymous = "WELLKNOWN/ANONYMOUS"

// acceptor is a server's context.
type acceptor struct {
	wrapper
	login  *Login
	client principal
}

func (a *acceptor) Peer() string { return a.client.String() }

func (a *acceptor) Step(ctx context.Context, token []byte) (reply []byte, established bool, err error) {
	request, err := a.open(token)
	if err != nil {
		return nil, false, err
	}
	if err := a.check(request, time.Now()); err != nil {
		return nil, false, err
	}
	replayed, err := ask(ctx, a.login, func(s *store) error { return s.replays.admit(request.EncryptedAuthenticator.Cipher, time.Now()) })
	if err := errors.Join(err, replayed); err != nil {
		return nil, false, err
	}
	reply, err = a.establish(request)
	return reply, err == nil, err
}

// open decrypts the ticket and the authenticator of a request.
func (a *acceptor) open(token []byte) (request *messages.APReq, err error) {
	defer contain(&err, "the client's Kerberos request")
	message, err := openToken(kindRequest, token)
	if err != nil {
		return nil, err
	}
	request = new(messages.APReq)
	if request.Unmarshal(message) != nil {
		return nil, errors.New("the client's Kerberos request is damaged")
	}
	if err := a.decrypt(&request.Ticket); err != nil {
		return nil, err
	}
	if request.DecryptAuthenticator(request.Ticket.DecryptedEncPart.Key) != nil {
		return nil, errors.New("the authenticator does not belong to the ticket")
	}
	return request, nil
}

// decrypt tries the keys of every version, since keytabs made for Active Directory
// often misstate theirs.
func (a *acceptor) decrypt(t *messages.Ticket) error {
	own := a.login.name
	if service := principalOf(t.SName.NameString, t.Realm); service != own {
		return fmt.Errorf("the ticket is for %.200q, and this server is %v", service, own)
	}
	keys, err := a.login.keys()
	if err != nil { // the file may be in the middle of a rotation
		return fmt.Errorf("%w: %w", dispatch.Unavailable, err)
	}
	for _, k := range keys {
		if k.KeyType == t.EncPart.EType && t.Decrypt(k.EncryptionKey) == nil {
			return nil
		}
	}
	return fmt.Errorf("no key in the keytab of %v opens the ticket, which is of key version %d and type %d; the keytab or the ticket is out of date",
		own, t.EncPart.KVNO, t.EncPart.EType)
}

// check takes the client's name from the ticket, which the KDC wrote. The client
// itself writes the one in the authenticator.
func (a *acceptor) check(request *messages.APReq, now time.Time) error {
	t, authenticator, limit := request.Ticket.DecryptedEncPart, request.Authenticator, a.login.settings.skew
	a.client = principalOf(t.CName.NameString, t.CRealm)
	skew := now.Sub(authenticator.CTime.Add(time.Duration(authenticator.Cusec) * time.Microsecond)).Abs()
	switch {
	case principalOf(authenticator.CName.NameString, authenticator.CRealm) != a.client:
		return fmt.Errorf("the ticket is that of %v, and the authenticator names another", a.client)
	case a.client.name == anonymous:
		return errors.New("the ticket is anonymous, and so proves no user; run kinit without -n")
	case skew > limit:
		return fmt.Errorf("the clock skew is too great: the clock of %v is %v from the server's, and the limit is %v", a.client, skew.Round(time.Second), limit)
	case now.Sub(t.EndTime) > limit:
		return fmt.Errorf("the ticket of %v expired at %s", a.client, t.EndTime.Format(time.RFC3339))
	case t.StartTime.Sub(now) > limit || t.Flags.At(flags.Invalid) == 1:
		return fmt.Errorf("the ticket of %v is not yet valid", a.client)
	case authenticator.Cksum.CksumType != gssChecksum || len(authenticator.Cksum.Checksum) < flagsOffset+4:
		return errors.New("the authenticator is not one of GSS-API")
	}
	return nil
}

// establish returns the server's proof, if the client has asked for one. That
// brings a key of the server's choice, so a recorded connection is of no use even
// against a server that has restarted.
func (a *acceptor) establish(request *messages.APReq) (reply []byte, err error) {
	authenticator, sessionKey := request.Authenticator, request.Ticket.DecryptedEncPart.Key
	keys := contextKeys{key: sessionKey, initiatorNumber: authenticator.SeqNumber, acceptorNumber: authenticator.SeqNumber}
	if authenticator.SubKey.KeyType != 0 {
		keys.key = authenticator.SubKey
	}
	mutual := authenticator.Cksum.Checksum[flagsOffset]&flagMutual != 0
	if mutual {
		keys.key, keys.fromAcceptor, keys.acceptorNumber = randomKeyLike(keys.key), true, 1+rand.Int64N(1<<30)
	}
	a.wrapper, err = keys.forAcceptor()
	if err != nil || !mutual {
		return nil, err
	}
	return proof(messages.EncAPRepPart{CTime: authenticator.CTime, Cusec: authenticator.Cusec, Subkey: keys.key, SequenceNumber: keys.acceptorNumber}, sessionKey)
}

func proof(part messages.EncAPRepPart, sessionKey types.EncryptionKey) ([]byte, error) {
	plain, err := asn1.MarshalWithParams(part, "application,explicit,tag:27")
	if err != nil {
		return nil, err
	}
	encrypted, err := crypto.GetEncryptedData(plain, sessionKey, keyusage.AP_REP_ENCPART, 0)
	if err != nil {
		return nil, err
	}
	message, err := asn1.MarshalWithParams(messages.APRep{PVNO: iana.PVNO, MsgType: msgtype.KRB_AP_REP, EncPart: encrypted}, "application,explicit,tag:15")
	if err != nil {
		return nil, err
	}
	return frameToken(kindReply, message)
}
