package kerberos

import (
	"bytes"
	"encoding/binary"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
)

// These tests write their own tickets, so they need no KDC.

var alice = principal{"alice", "TEST"}

func writeFile(t testing.TB, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func newKeytab(t testing.TB, names ...string) (table *keytab.Keytab, data []byte) {
	table = keytab.New()
	for _, name := range names {
		require.NoError(t, table.AddEntry(name, "TEST", "password", time.Now(), 1, aesTypes[0]))
	}
	data, err := table.Marshal()
	require.NoError(t, err)
	return table, data
}

// newServer returns a login, and a ticket of alice for it.
func newServer(t testing.TB) (*Login, ticket) {
	t.Setenv("KRB5_CONFIG", writeFile(t, "krb5.conf", nil))
	table, data := newKeytab(t, "echo/localhost")
	l, err := FromKeytab(actortest.NewSystem(t), "", writeFile(t, "keytab", data))
	require.NoError(t, err)
	now := time.Now().UTC()
	sealed, key, err := messages.NewTicket(alice.encoded(), alice.realm, l.name.encoded(), "TEST", types.NewKrbFlags(), table, aesTypes[0], 1, now, now, now.Add(time.Hour), now)
	require.NoError(t, err)
	return l, ticket{sealed: sealed, key: key}
}

func newRequest(t testing.TB, as principal, held ticket) (*initiator, []byte) {
	client := &initiator{login: &Login{name: as}}
	request, err := client.request(held)
	require.NoError(t, err)
	return client, request
}

func establish(t testing.TB) (client, server *wrapper) {
	l, held := newServer(t)
	i, request := newRequest(t, alice, held)
	a := &acceptor{login: l}
	reply, _, err := a.Step(t.Context(), request)
	require.NoError(t, err)
	require.NoError(t, i.verify(reply))
	return &i.wrapper, &a.wrapper
}

func TestAServerRefusesWhatItShould(t *testing.T) {
	server, held := newServer(t)
	accept := func(request []byte) error {
		_, _, err := server.Accept().Step(t.Context(), request)
		return err
	}
	_, request := newRequest(t, alice, held)
	require.NoError(t, accept(request))
	assert.ErrorIs(t, accept(request), errReplay)

	for _, other := range []principal{{"root", "TEST"}, {"alice", "ADMINS"}} {
		_, request = newRequest(t, other, held)
		assert.ErrorContains(t, accept(request), "the authenticator names another")
	}
	misdirected := held
	misdirected.sealed.SName = principal{name: "hdfs/localhost"}.encoded()
	_, request = newRequest(t, alice, misdirected)
	assert.ErrorContains(t, accept(request), "and this server is echo/localhost@TEST")

	a := &acceptor{login: server}
	_, request = newRequest(t, alice, held)
	opened, err := a.open(request)
	require.NoError(t, err)
	assert.ErrorContains(t, a.check(opened, time.Now().Add(6*time.Minute)), "clock skew")
	assert.ErrorContains(t, a.check(opened, time.Now().Add(-6*time.Minute)), "clock skew")
	for want, shift := range map[string]time.Duration{"the ticket of alice@TEST expired": 2 * time.Hour, "not yet valid": -time.Hour} {
		opened.Authenticator.CTime = time.Now().Add(shift)
		assert.ErrorContains(t, a.check(opened, opened.Authenticator.CTime), want)
	}
}

func TestAnAnonymousTicketProvesNobody(t *testing.T) {
	server, held := newServer(t)
	a := &acceptor{login: server}
	_, request := newRequest(t, alice, held)
	opened, err := a.open(request)
	require.NoError(t, err)
	nobody, ticket := principal{name: "WELLKNOWN/ANONYMOUS"}.encoded(), &opened.Ticket.DecryptedEncPart
	for _, realm := range []string{"WELLKNOWN:ANONYMOUS", "TEST"} {
		ticket.CName, ticket.CRealm = nobody, realm
		opened.Authenticator.CName, opened.Authenticator.CRealm = nobody, realm
		assert.ErrorContains(t, a.check(opened, time.Now()), "the ticket is anonymous")
	}
}

func TestAClientRefusesTheReplyToAnotherRequest(t *testing.T) {
	server, held := newServer(t)
	_, request := newRequest(t, alice, held)
	reply, _, err := server.Accept().Step(t.Context(), request)
	require.NoError(t, err)
	later, _ := newRequest(t, alice, held)
	later.sent.CTime = later.sent.CTime.Add(time.Second)
	assert.ErrorContains(t, later.verify(reply), "did not prove")
}

func TestTheReplayCacheRemembersForAWholePeriodAndThenForgets(t *testing.T) {
	c, now := replayCache{period: 10 * time.Second}, time.Now()
	at := func(second int) time.Time { return now.Add(time.Duration(second) * time.Second) }
	for second := range 100 {
		require.NoError(t, c.admit([]byte{byte(second)}, at(second)))
		require.ErrorIs(t, c.admit([]byte{byte(max(second-10, 0))}, at(second)), errReplay)
	}
	assert.LessOrEqual(t, len(c.young)+len(c.older), 22)
}

func TestTheCipherAgreesWithGokrb5(t *testing.T) {
	const usage = 22
	for i, keyType := range aesTypes {
		k := types.EncryptionKey{KeyType: keyType, KeyValue: bytes.Repeat([]byte{7}, 32>>(i%2))}
		theirs, err := crypto.GetEtype(keyType)
		require.NoError(t, err)
		ours, err := newCipher(k, usage)
		require.NoError(t, err)
		for size := range 50 {
			data, header := bytes.Repeat([]byte{byte(size)}, size), []byte("sixteen bytes...")
			whole := slices.Concat(data, header)
			plain, err := theirs.DecryptMessage(k.KeyValue, ours.encrypt([]byte("x"), data, header)[1:], usage)
			require.NoError(t, err)
			require.Equal(t, whole, plain)

			_, message, err := theirs.EncryptMessage(k.KeyValue, whole, usage)
			require.NoError(t, err)
			plain, intact := ours.decrypt(message)
			require.True(t, intact)
			require.Equal(t, whole, plain)

			sum, err := theirs.GetChecksumHash(k.KeyValue, whole, usage)
			require.NoError(t, err)
			require.Equal(t, sum, ours.checksum(data, header))
		}
	}
}

func TestOnlyThePeersNextTokenPassesAndOnlyIntact(t *testing.T) {
	for _, seal := range []bool{false, true} {
		client, server := establish(t)
		first, second := client.Wrap(nil, []byte("the first"), seal), client.Wrap(nil, []byte("the second"), seal)
		assert.Equal(t, !seal, bytes.Contains(first, []byte("first")))
		for i := range first {
			changed := slices.Clone(first)
			changed[i] ^= 2
			_, _, err := server.Unwrap(changed)
			require.Error(t, err, "byte %d", i)
			_, _, err = server.Unwrap(slices.Clone(first[:i]))
			require.Error(t, err, "%d bytes", i)
		}
		_, _, err := client.Unwrap(slices.Clone(first))
		assert.ErrorIs(t, err, errDamaged, "its own token")
		_, _, err = server.Unwrap(slices.Clone(second))
		assert.ErrorIs(t, err, errSequence)

		rotateLeft(second[headerSize:], len(second)-headerSize-5) // as Windows would send it
		binary.BigEndian.PutUint16(second[6:], 5)
		for i, token := range [][]byte{first, second} {
			plain, sealed, err := server.Unwrap(slices.Clone(token))
			require.NoError(t, err)
			assert.Equal(t, []string{"the first", "the second"}[i], string(plain))
			assert.Equal(t, seal, sealed)
		}
		_, _, err = server.Unwrap(second)
		assert.ErrorIs(t, err, errSequence)
	}
}

// keepInputsWhole stops the fuzzer from shrinking each input that it finds. No byte
// can be cut from ASN.1, so it would try every range in vain, for a minute an input.
func keepInputsWhole(f *testing.F) { require.NoError(f, flag.Set("test.fuzzminimizetime", "1x")) }

func FuzzHandshake(f *testing.F) {
	keepInputsWhole(f)
	server, held := newServer(f)
	client, request := newRequest(f, alice, held)
	reply, _, err := server.Accept().Step(f.Context(), request)
	require.NoError(f, err)
	f.Add(request)
	f.Add(reply)
	client.sent.Cusec++
	f.Fuzz(func(t *testing.T, token []byte) {
		first := server.Accept()
		if _, _, err := first.Step(t.Context(), token); err == nil {
			require.Equal(t, alice.String(), first.Peer())
		}
		_, _, err := server.Accept().Step(t.Context(), token)
		require.Error(t, err) // a good request is a replay by now
		require.Error(t, client.verify(token))
	})
}

// FuzzAuthenticator reaches what lies behind the cipher, which whoever holds a ticket can write.
func FuzzAuthenticator(f *testing.F) {
	keepInputsWhole(f)
	server, held := newServer(f)
	client, _ := newRequest(f, alice, held)
	request, err := messages.NewAPReq(held.sealed, held.key, *client.sent)
	require.NoError(f, err)
	seed, err := client.sent.Marshal()
	require.NoError(f, err)
	present := func(t testing.TB, authenticator []byte) (user string, established bool) {
		request.EncryptedAuthenticator, err = crypto.GetEncryptedData(authenticator, held.key, keyusage.AP_REQ_AUTHENTICATOR, 0)
		require.NoError(t, err)
		message, err := request.Marshal()
		require.NoError(t, err)
		token, err := frameToken(kindRequest, message)
		require.NoError(t, err)
		a := server.Accept()
		_, established, err = a.Step(t.Context(), token)
		require.Equal(t, established, err == nil)
		return a.Peer(), established
	}
	_, established := present(f, seed)
	require.True(f, established)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, authenticator []byte) {
		if user, established := present(t, authenticator); established {
			require.Equal(t, alice.String(), user)
		}
	})
}

func FuzzUnwrap(f *testing.F) {
	client, server := establish(f)
	client.out.number++
	f.Add(client.Wrap(nil, []byte("signed"), false))
	f.Add(client.Wrap(nil, []byte("sealed"), true))
	f.Fuzz(func(t *testing.T, token []byte) {
		_, _, err := server.Unwrap(slices.Clone(token))
		require.Error(t, err)
	})
}
