package mechanism_test

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn/internal/mechanism"
	"github.com/stagecoach/stagecoach/conn/sasl"
)

const all = sasl.Authentication | sasl.Integrity | sasl.Privacy

func passwords(_ context.Context, identifier []byte) (string, []byte, error) {
	return string(identifier), map[string][]byte{"alice": []byte("secret")}[string(identifier)], nil
}

func digestClient(user, password string, p sasl.Protection) mechanism.Mechanism {
	return mechanism.DigestClient(sasl.Token{Identifier: []byte(user), Password: []byte(password)}, "/default", p)
}

func digestServer(p sasl.Protection) mechanism.Mechanism {
	return mechanism.DigestServer(passwords, "/default", p)
}

// exchange replaces old with new in each token on its way.
func exchange(client, server mechanism.Mechanism, old, new string) (results [2]*mechanism.Result, err error) {
	var token []byte
	for turn := 0; err == nil && (turn == 0 || token != nil); turn++ {
		token, results[turn%2], err = []mechanism.Mechanism{client, server}[turn%2].Step(context.Background(), token)
		if len(token) > 0 {
			token = bytes.Replace(token, []byte(old), []byte(new), 1)
		}
	}
	return results, err
}

// openContext stands in for Kerberos. A token is a letter for its sealing, and the data.
type openContext struct{}

func (openContext) Step(context.Context, []byte) ([]byte, bool, error) { return nil, true, nil }
func (openContext) Peer() string                                       { return "alice" }

func (openContext) Wrap(dst, plain []byte, seal bool) []byte {
	return append(append(dst, map[bool]byte{false: 'i', true: 's'}[seal]), plain...)
}

func (openContext) Unwrap(token []byte) ([]byte, bool, error) {
	return token[min(len(token), 1):], bytes.HasPrefix(token, []byte("s")), nil
}

func TestAConnectionGetsTheStrongestLevelThatBothAccept(t *testing.T) {
	for pair := range 49 {
		ours, theirs := sasl.Protection(1+pair/7), sasl.Protection(1+pair%7)
		want, _, _ := strings.Cut((ours & theirs).String(), ",")
		for _, sides := range [][2]mechanism.Mechanism{
			{digestClient("alice", "secret", ours), digestServer(theirs)},
			{mechanism.GSSAPIClient(openContext{}, ours), mechanism.GSSAPIServer(openContext{}, theirs)},
		} {
			results, err := exchange(sides[0], sides[1], "", "")
			if want == "" {
				require.ErrorContains(t, err, "this client accepts only")
				continue
			}
			require.NoError(t, err)
			assert.Equal(t, "alice", results[1].User)
			for _, r := range results {
				assert.Equal(t, want, r.Protection.String())
				assert.Equal(t, want == "auth", r.Layer == nil)
			}
		}
	}
}

func TestABadExchangeIsRefusedWithItsCause(t *testing.T) {
	gssapi := func(p sasl.Protection) [2]mechanism.Mechanism {
		return [2]mechanism.Mechanism{mechanism.GSSAPIClient(openContext{}, all), mechanism.GSSAPIServer(openContext{}, p)}
	}
	digest := func(user, password string) [2]mechanism.Mechanism {
		return [2]mechanism.Mechanism{digestClient(user, password, all), digestServer(sasl.Privacy)}
	}
	for _, c := range []struct {
		sides          [2]mechanism.Mechanism
		old, new, want string
	}{
		{digest("alice", "guess"), "", "", "the token's password is wrong"},
		{digest("mallory", ""), "", "", "does not know this token"},
		{digest("alice", "secret"), `qop="auth-conf"`, `qop="auth"`, "this server accepts only"},
		{digest("alice", "secret"), `realm="default",nonce="`, `realm="default",nonce="old`, "not to this connection's challenge"},
		{digest("alice", "secret"), `"/default"`, `"/other"`, "is for the service"},
		{digest("alice", "secret"), `"3des,rc4"`, `"des,rc4-40"`, "this client has only"},
		{digest("alice", "secret"), `cipher="3des"`, `cipher="none"`, "this server has only"},
		{digest("alice", "secret"), "rspauth=", "rspauth=0", "did not prove"},
		{digest("alice", "secret"), "maxbuf=65536", "maxbuf=9", "only 9 bytes"},
		{digest("alice", "secret"), "nc=", "qop=auth,nc=", "not one of DIGEST-MD5"},
		{gssapi(sasl.Privacy | sasl.Integrity), "i\x06", "i\x01", "this server accepts only"},
		{gssapi(all), "i\x04\x01\x00\x00", "i\x04\x01\x00\x00root", `authorization id "root"`},
	} {
		_, err := exchange(c.sides[0], c.sides[1], c.old, c.new)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestPrivacyRefusesATokenThatIsOnlySigned(t *testing.T) {
	results, err := exchange(mechanism.GSSAPIClient(openContext{}, all), mechanism.GSSAPIServer(openContext{}, all), "", "")
	require.NoError(t, err)
	_, err = results[1].Layer.Unwrap([]byte("idata"))
	assert.ErrorContains(t, err, "not encrypted")
}

// layers returns a client's and a server's, for auth-int, 3des or rc4.
func layers(t testing.TB, kind uint8) (client, server mechanism.Layer) {
	level, cipher := sasl.Privacy, []string{"", "3des", "rc4"}[kind%3]
	if cipher == "" {
		level = sasl.Integrity
	}
	results, err := exchange(digestClient("alice", "secret", level), digestServer(all), "3des,rc4", cipher)
	require.NoError(t, err)
	return results[0].Layer, results[1].Layer
}

func TestDigestTokensPassOnlyIntactAndInOrder(t *testing.T) {
	for kind := range uint8(3) {
		client, server := layers(t, kind)
		var token []byte
		for size := range 40 {
			plain := bytes.Repeat([]byte("x"), size)
			token = client.Wrap([]byte("before"), plain)[6:]
			got, err := server.Unwrap(slices.Clone(token))
			require.NoError(t, err)
			require.Equal(t, plain, got)
		}
		assert.Equal(t, kind == 0, bytes.Contains(token, []byte("xxxxxxxx")))
		_, err := server.Unwrap(token)
		assert.ErrorContains(t, err, "out of sequence")

		for i := range 20 {
			client, server := layers(t, kind)
			token := client.Wrap(nil, []byte("four"))
			token[i] ^= 1
			_, err := server.Unwrap(token)
			require.Error(t, err)
		}
	}
}

func FuzzSteps(f *testing.F) {
	f.Add([]byte(`realm="de\"fault",nonce="n",qop="auth-conf,auth",cipher="rc4",maxbuf=300`))
	f.Add([]byte("i\x07\x01\x00\x00"))
	f.Fuzz(func(t *testing.T, token []byte) {
		for i, m := range []mechanism.Mechanism{
			digestClient("alice", "secret", all), digestServer(all),
			mechanism.GSSAPIClient(openContext{}, all), mechanism.GSSAPIServer(openContext{}, all),
		} {
			for range 4 {
				_, r, err := m.Step(t.Context(), token)
				if err != nil {
					break
				}
				require.True(t, r == nil || i >= 2, "DIGEST-MD5 was completed without the password")
				require.True(t, r == nil || r.Layer == nil || r.MaxPlain > 0)
			}
		}
	})
}

func FuzzDigestUnwrap(f *testing.F) {
	for kind := range uint8(3) {
		client, _ := layers(f, kind)
		f.Add(kind, client.Wrap(nil, []byte("of another connection")))
	}
	f.Fuzz(func(t *testing.T, kind uint8, token []byte) {
		_, server := layers(t, kind)
		_, err := server.Unwrap(slices.Clone(token))
		require.Error(t, err)
	})
}
