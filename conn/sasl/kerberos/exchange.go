package kerberos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/patype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// This file has the two exchanges with a KDC. gokrb5's own client takes no context,
// and runs goroutines of its own.

func requestOptions(keyTypes []int32) *config.Config {
	c := config.New()
	c.LibDefaults.DefaultTktEnctypeIDs, c.LibDefaults.DefaultTGSEnctypeIDs = keyTypes, keyTypes
	return c
}

// authenticate gets a ticket-granting ticket with the keytab.
func (l *Login) authenticate(ctx context.Context) (t ticket, err error) {
	defer contain(&err, "the KDC's answer")
	keys, err := l.keys()
	if err != nil {
		return t, err
	}
	var held, others []int32
	for _, keyType := range aesTypes {
		if newest(keys, keyType) != nil {
			held = append(held, keyType)
		} else {
			others = append(others, keyType) // these can still be the session key's
		}
	}
	if len(held) == 0 {
		return t, fmt.Errorf("the keytab %s has no AES key for %v", l.keytab, l.name)
	}
	request, err := messages.NewASReqForTGT(l.name.realm, requestOptions(append(held, others...)), l.name.encoded())
	if err != nil {
		return t, err
	}
	answer, err := l.send(ctx, l.name.realm, &request)
	if refusal, ok := errors.AsType[messages.KRBError](err); ok && refusal.ErrorCode == errorcode.KDC_ERR_PREAUTH_REQUIRED {
		request.PAData, err = preauthenticate(keys, refusal)
		if err == nil {
			answer, err = l.send(ctx, l.name.realm, &request)
		}
	}
	if err != nil {
		return t, l.explain(err, granting(l.name.realm, l.name.realm))
	}
	var reply messages.ASRep
	if err := reply.Unmarshal(answer); err != nil {
		return t, fmt.Errorf("the KDC's answer is damaged: %w", err)
	}
	k := newest(keys, reply.EncPart.EType)
	if k == nil {
		return t, l.wrongKey()
	}
	t, err = openReply(reply.KDCRepFields, request.ReqBody, k.EncryptionKey, keyusage.AS_REP_ENCPART)
	if errors.Is(err, errOtherKey) {
		return t, l.wrongKey()
	}
	return t, err
}

func newest(keys []key, keyType int32) *key {
	if i := slices.IndexFunc(keys, func(k key) bool { return k.KeyType == keyType }); i >= 0 {
		return &keys[i]
	}
	return nil
}

// preauthenticate encrypts the time with a key of a type that the KDC has named.
func preauthenticate(keys []key, demand messages.KRBError) (types.PADataSequence, error) {
	var hints types.PADataSequence
	if err := hints.Unmarshal(demand.EData); err != nil {
		return nil, err
	}
	var named types.ETypeInfo2
	for _, hint := range hints {
		if hint.PADataType == patype.PA_ETYPE_INFO2 {
			named, _ = hint.GetETypeInfo2() // a damaged one names none
		}
	}
	i := slices.IndexFunc(named, func(e types.ETypeInfo2Entry) bool { return newest(keys, e.EType) != nil })
	if i < 0 {
		return nil, errors.New("the KDC takes none of the types of key in the keytab")
	}
	now, err := types.GetPAEncTSEncAsnMarshalled()
	if err != nil {
		return nil, err
	}
	encrypted, err := crypto.GetEncryptedData(now, newest(keys, named[i].EType).EncryptionKey, keyusage.AS_REQ_PA_ENC_TIMESTAMP, 0)
	if err != nil {
		return nil, err
	}
	value, err := encrypted.Marshal()
	return types.PADataSequence{{PADataType: patype.PA_ENC_TIMESTAMP, PADataValue: value}}, err
}

// grant gets a ticket for a service with a ticket-granting ticket, or renews that.
func (l *Login) grant(ctx context.Context, tgt ticket, service principal, renew bool) (t ticket, err error) {
	defer contain(&err, "the KDC's answer")
	request, err := messages.NewTGSReq(l.name.encoded(), service.realm, requestOptions(aesTypes), tgt.sealed, tgt.key, service.encoded(), renew)
	if err != nil {
		return t, err
	}
	answer, err := l.send(ctx, service.realm, &request)
	if err != nil {
		return t, l.explain(err, service)
	}
	var reply messages.TGSRep
	if err := reply.Unmarshal(answer); err != nil {
		return t, fmt.Errorf("the KDC's answer is damaged: %w", err)
	}
	return openReply(reply.KDCRepFields, request.ReqBody, tgt.key, keyusage.TGS_REP_ENCPART_SESSION_KEY)
}

var errOtherKey = errors.New("the KDC's answer is encrypted with another key")

// openReply trusts only the encrypted part of a reply.
func openReply(reply messages.KDCRepFields, request messages.KDCReqBody, k types.EncryptionKey, usage uint32) (ticket, error) {
	plain, err := crypto.DecryptEncPart(reply.EncPart, k, usage)
	if err != nil {
		return ticket{}, errOtherKey
	}
	var part messages.EncKDCRepPart
	if part.Unmarshal(plain) != nil || part.Nonce != request.Nonce {
		return ticket{}, errors.New("the KDC's answer is not to this request")
	}
	asked, got := principalOf(request.SName.NameString, request.Realm), principalOf(part.SName.NameString, part.SRealm)
	if got != asked {
		return ticket{}, fmt.Errorf("the KDC gave a ticket for %v in place of %v; name the server's realm, which must trust the client's directly", got, asked)
	}
	return ticket{sealed: reply.Ticket, key: part.Key, start: latest(part.StartTime, part.AuthTime), end: part.EndTime, renewUntil: part.RenewTill}, nil
}

func (l *Login) wrongKey() error {
	return fmt.Errorf("the key of %v in %s is not the one that the KDC has; export the keytab again", l.name, l.keytab)
}

// explain puts a KDC's refusal in plain words.
func (l *Login) explain(err error, service principal) error {
	refusal, ok := errors.AsType[messages.KRBError](err)
	if !ok {
		return err
	}
	switch refusal.ErrorCode {
	case errorcode.KDC_ERR_PREAUTH_FAILED:
		return l.wrongKey()
	case errorcode.KDC_ERR_C_PRINCIPAL_UNKNOWN:
		return fmt.Errorf("the KDC does not know the client %v", l.name)
	case errorcode.KDC_ERR_S_PRINCIPAL_UNKNOWN:
		return fmt.Errorf("the KDC does not know the server %v; check sasl.Config.ServerPrincipal and the host name", service)
	case errorcode.KRB_AP_ERR_SKEW, errorcode.KRB_AP_ERR_TKT_NYV, errorcode.KDC_ERR_NEVER_VALID:
		return fmt.Errorf("the clock skew is too great: this machine's clock is %v from the KDC's", time.Since(refusal.STime).Abs().Round(time.Second))
	case errorcode.KRB_AP_ERR_TKT_EXPIRED:
		return fmt.Errorf("the KDC says that the ticket of %v has expired; run kinit, or check this machine's clock", l.name)
	}
	return fmt.Errorf("the KDC refused %v a ticket for %v: %s: %.100q", l.name, service, errorcode.Lookup(refusal.ErrorCode), refusal.EText)
}
