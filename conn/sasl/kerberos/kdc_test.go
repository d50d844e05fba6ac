package kerberos_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn/conntest/kdc"
	"github.com/stagecoach/stagecoach/conn/sasl/kerberos"
	"github.com/stagecoach/stagecoach/dispatch"
)

func login(t *testing.T, keytab string) *kerberos.Login {
	l, err := kerberos.FromKeytab(actortest.NewSystem(t), "", keytab)
	require.NoError(t, err)
	return l
}

func kinit(t *testing.T, k *kdc.KDC, user string, options ...string) *kerberos.Login {
	cache, err := k.Kinit(user, options...)
	require.NoError(t, err)
	t.Setenv("KRB5CCNAME", cache)
	l, err := kerberos.FromCache(actortest.NewSystem(t))
	require.NoError(t, err)
	return l
}

// greet returns who the client has proved to be.
func greet(ctx context.Context, client, server *kerberos.Login) (string, error) {
	name, _, _ := strings.Cut(server.Principal(), "@")
	initiator, acceptor := client.Initiate(name), server.Accept()
	request, _, err := initiator.Step(ctx, nil)
	if err != nil {
		return "", err
	}
	reply, _, err := acceptor.Step(ctx, request)
	if err != nil {
		return "", err
	}
	_, _, err = initiator.Step(ctx, reply)
	return acceptor.Peer(), err
}

func requireUser(t *testing.T, want string, client, server *kerberos.Login) {
	t.Helper()
	got, err := greet(t.Context(), client, server)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestLoginsAtARealKDC(t *testing.T) {
	k := kdc.New(t)
	server := login(t, k.Keytab("echo"))
	const alice = "alice@" + kdc.Realm

	t.Run("from a keytab, from kinit and from another realm", func(t *testing.T) {
		requireUser(t, alice, login(t, k.Keytab("alice")), server)
		requireUser(t, alice, kinit(t, k, "alice"), server)
		requireUser(t, "carol@"+kdc.OtherRealm, login(t, k.Keytab("carol")), server)
	})
	t.Run("with every type of AES key, and without preauthentication", func(t *testing.T) {
		for _, kind := range []string{"aes128-sha1", "aes128-sha2", "aes256-sha2"} {
			require.NoError(t, k.Admin(strings.NewReplacer("KIND", kind, "FILE", k.Keytab(kind)).Replace(
				"addprinc -randkey KIND/localhost\nktadd -e KIND:normal -k FILE KIND/localhost\nsetstr KIND/localhost session_enctypes KIND")))
			l := login(t, k.Keytab(kind))
			requireUser(t, kind+"/localhost@"+kdc.Realm, l, l)
		}
	})
	t.Run("a wrong key is named, and a new keytab needs no restart", func(t *testing.T) {
		client, hbase := login(t, k.Keytab("gateway")), login(t, k.Keytab("hbase"))
		require.NoError(t, k.Admin("cpw -randkey gateway\nktadd -k "+k.Keytab("rotated")+" hbase/localhost"))
		_, err := greet(t.Context(), client, hbase)
		assert.ErrorContains(t, err, "is not the one that the KDC has")
		require.NoError(t, k.Admin("ktadd -k "+k.Keytab("gateway")+" gateway"))
		_, err = greet(t.Context(), client, hbase)
		assert.ErrorContains(t, err, "the keytab or the ticket is out of date")
		require.NoError(t, os.Rename(k.Keytab("rotated"), k.Keytab("hbase")))
		requireUser(t, "gateway@"+kdc.Realm, client, hbase)

		require.NoError(t, os.Remove(k.Keytab("hbase"))) // and with it the key of the client's ticket
		require.NoError(t, k.Admin("ktadd -k "+k.Keytab("hbase")+" hbase/localhost"))
		_, err = greet(t.Context(), client, hbase)
		assert.ErrorContains(t, err, "the keytab or the ticket is out of date")
		assert.Eventually(t, func() bool {
			_, err := greet(t.Context(), client, hbase)
			return err == nil
		}, time.Minute, 100*time.Millisecond)
	})
	t.Run("an unknown server is named", func(t *testing.T) {
		_, _, err := login(t, k.Keytab("alice")).Initiate("nope/localhost").Step(t.Context(), nil)
		assert.ErrorContains(t, err, "does not know the server nope/localhost@"+kdc.Realm)
	})
	t.Run("a skewed clock is named", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { // where it is the year 2000
			_, _, err := login(t, k.Keytab("alice")).Initiate("echo/localhost").Step(t.Context(), nil)
			assert.ErrorContains(t, err, "clock skew")
		})
	})
	t.Run("a ticket from kinit that has expired is named", func(t *testing.T) {
		kinit(t, k, "alice")
		later := time.Now().Add(48 * time.Hour)
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(later))
			l, err := kerberos.FromCache(actortest.NewSystem(t))
			require.NoError(t, err)
			_, _, err = l.Initiate("echo/localhost").Step(t.Context(), nil)
			assert.Regexp(t, "the ticket of alice@.* expired at .*; run kinit", err)
		})
	})
	t.Run("kinit's ticket is renewed while nothing uses it", func(t *testing.T) {
		const life = 4 * time.Minute // within the skew that the KDC allows the fake clock
		cache, err := k.Kinit("alice", "-l", life.String(), "-r", "1h")
		require.NoError(t, err)
		t.Setenv("KRB5CCNAME", cache)
		issued := time.Now().Round(0)
		time.Sleep(2 * time.Second) // so a renewed ticket ends at least a second later
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(issued))
			l, err := kerberos.FromCache(actortest.NewSystem(t))
			require.NoError(t, err)
			time.Sleep(life + time.Second/2)
			_, _, err = l.Initiate("echo/localhost").Step(t.Context(), nil)
			assert.NoError(t, err)
		})
	})
	t.Run("without the KDC, tickets last and others fail", func(t *testing.T) {
		client := login(t, k.Keytab("alice"))
		requireUser(t, alice, client, server)
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer silent.Close()
		first := filepath.Join(t.TempDir(), "first.conf")
		require.NoError(t, os.WriteFile(first, []byte("[realms]\n"+kdc.Realm+" = {\nkdc = "+silent.Addr().String()+"\n}"), 0o600))
		t.Setenv("KRB5_CONFIG", first+string(os.PathListSeparator)+k.Config())
		k.Close()
		requireUser(t, alice, client, server)

		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err = greet(ctx, login(t, k.Keytab("alice")), server)
		assert.ErrorIs(t, err, dispatch.Unavailable)
		assert.Regexp(t, "no KDC of STAGECOACH.TEST can be reached: .* did not answer in time; .*"+k.Addr, err)
	})
}
