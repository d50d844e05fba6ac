package kerberos

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// initiator is a client's context. It always has the server prove itself.
type initiator struct {
	wrapper
	login  *Login
	server principal

	sessionKey types.EncryptionKey
	sent       *types.Authenticator
}

func (i *initiator) Peer() string { return i.server.String() }

func (i *initiator) Step(ctx context.Context, token []byte) ([]byte, bool, error) {
	if i.sent != nil {
		err := i.verify(token)
		i.login.noteUse(ctx, i.server, err == nil)
		return nil, err == nil, err
	}
	t, err := i.login.ticketFor(ctx, i.server)
	if err != nil {
		return nil, false, err
	}
	i.login.noteUse(ctx, i.server, false)
	request, err := i.request(t)
	return request, false, err
}

func (i *initiator) request(t ticket) ([]byte, error) {
	authenticator, err := types.NewAuthenticator(i.login.name.realm, i.login.name.encoded())
	if err != nil {
		return nil, err
	}
	checksum := make([]byte, flagsOffset+4) // little-endian: the size of the empty channel binding, and the flags
	checksum[0], checksum[flagsOffset] = 16, allFlags
	authenticator.Cksum = types.Checksum{CksumType: gssChecksum, Checksum: checksum}
	authenticator.SubKey = randomKeyLike(t.key)
	request, err := messages.NewAPReq(t.sealed, t.key, authenticator)
	if err != nil {
		return nil, err
	}
	types.SetFlag(&request.APOptions, flags.APOptionMutualRequired)
	message, err := request.Marshal()
	if err != nil {
		return nil, err
	}
	i.sessionKey, i.sent = t.key, &authenticator
	return frameToken(kindRequest, message)
}

// verify checks that the server has read the authenticator, which takes its key.
func (i *initiator) verify(token []byte) (err error) {
	defer contain(&err, "the server's Kerberos reply")
	message, err := openToken(kindReply, token)
	if err != nil {
		return err
	}
	unproved := fmt.Errorf("the server did not prove that it is %v", i.server)
	var reply messages.APRep
	if reply.Unmarshal(message) != nil {
		return unproved
	}
	plain, err := crypto.DecryptEncPart(reply.EncPart, i.sessionKey, keyusage.AP_REP_ENCPART)
	var part messages.EncAPRepPart
	if err != nil || part.Unmarshal(plain) != nil || part.CTime.Unix() != i.sent.CTime.Unix() || part.Cusec != i.sent.Cusec {
		return unproved
	}
	keys := contextKeys{key: i.sent.SubKey, initiatorNumber: i.sent.SeqNumber, acceptorNumber: part.SequenceNumber}
	if part.Subkey.KeyType != 0 {
		keys.key, keys.fromAcceptor = part.Subkey, true
	}
	i.wrapper, err = keys.forInitiator()
	return err
}

func randomKeyLike(k types.EncryptionKey) types.EncryptionKey {
	value := make([]byte, len(k.KeyValue))
	rand.Read(value)
	return types.EncryptionKey{KeyType: k.KeyType, KeyValue: value}
}
