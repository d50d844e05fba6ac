package sasl_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest/javapeer"
	"github.com/stagecoach/stagecoach/conn/conntest/kdc"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/conn/sasl/kerberos"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	alice         = "alice@" + kdc.Realm
	bobViaGateway = "bob via gateway@" + kdc.Realm
)

// realm is a KDC, and a server of ours in it that is set up as Secured.java is.
type realm struct {
	*kdc.KDC
	sys  *actor.System
	ours string
}

func newRealm(t *testing.T) realm {
	r := realm{KDC: kdc.New(t), sys: actortest.NewSystem(t)}
	r.ours = r.serve(t, r.server(t))
	return r
}

func (r realm) login(t *testing.T, name string) *kerberos.Login {
	l, err := kerberos.FromKeytab(r.sys, "", r.Keytab(name))
	require.NoError(t, err)
	return l
}

func (r realm) server(t *testing.T) sasl.Config {
	return sasl.Config{Kerberos: r.login(t, "echo"), Password: passwords, Protection: all, MayActFor: func(peer dispatch.Peer, user string) bool {
		return peer.Identity == "gateway@"+kdc.Realm && peer.Local && user == "bob"
	}}
}

func (r realm) serve(t *testing.T, c sasl.Config) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	routes := append(metaTable(l.Addr().(*net.TCPAddr).Port), advance.Handle(advanceTask))
	server, err := conn.Serve(r.sys, l, conn.ServerConfig{Wires: bothWires(c), PeerTimeout: time.Minute}, services(t, r.sys, routes...)...)
	require.NoError(t, err)
	return server.Addr().String()
}

func (r realm) client(t *testing.T, name string, p sasl.Protection) sasl.Config {
	return sasl.Config{Kerberos: r.login(t, name), ServerPrincipal: "echo/_HOST", Protection: p}
}

func (r realm) dial(t *testing.T, address string, w conn.Wire) *conn.Client {
	peer, err := conn.Dial(r.sys, "localhost:"+portOf(address), conn.ClientConfig{Wire: w, Attempts: 1, PeerTimeout: time.Minute,
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		}})
	require.NoError(t, err)
	return peer
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// scenarios are what our client must get from a server of either make.
func (r realm) scenarios(t *testing.T, f format, address string) {
	for _, level := range levels {
		f.exercise(t, r.dial(t, address, f.wire(r.client(t, "alice", level), "")), alice)
		f.exercise(t, r.dial(t, address, f.wire(sasl.Config{Token: token("dora", password), Protection: level}, "")), "dora")
	}
	f.exercise(t, r.dial(t, address, f.wire(r.client(t, "gateway", 0), "bob")), bobViaGateway)
	f.exercise(t, r.dial(t, address, f.wire(r.client(t, "alice", 0), "alice")), alice)

	refusal := func(c sasl.Config) error {
		_, err := f.say(t.Context(), r.dial(t, address, f.wire(c, "")), "hello")
		return err
	}
	assertRefused(t, refusal(sasl.Config{}), dispatch.Unauthenticated, "set Wire.Security")
	assertRefused(t, refusal(sasl.Config{Token: token("dora", "guess")}), dispatch.Unauthenticated, "")
	assertRefused(t, refusal(sasl.Config{Token: token("expired", password)}), dispatch.Unauthenticated, "the token has expired")
	other := r.client(t, "alice", 0)
	other.ServerPrincipal = "hdfs/_HOST"
	assertRefused(t, refusal(other), dispatch.Unauthenticated, map[string]string{"hadoop": `the server says that it is "echo/localhost"`}[f.name])
}

func TestKerberosBetweenOurPeers(t *testing.T) {
	r := newRealm(t)
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			r.scenarios(t, f, r.ours)
			whoami := func(address string, c sasl.Config, user string) (string, error) {
				return f.say(t.Context(), r.dial(t, address, f.wire(c, user)), "whoami")
			}
			_, err := whoami(r.ours, r.client(t, "alice", 0), "bob")
			assertRefused(t, err, dispatch.Unauthenticated, alice+` may not act for "bob"`)
			_, err = whoami(r.serve(t, sasl.Config{Kerberos: r.login(t, "echo")}), r.client(t, "gateway", 0), "bob")
			assertRefused(t, err, dispatch.Unauthenticated, "may not act for")
			_, err = whoami(r.serve(t, sasl.Config{}), r.client(t, "alice", all), "")
			assertRefused(t, err, dispatch.Unauthenticated, "does not fall back")
			_, err = whoami(r.ours, sasl.Config{Kerberos: r.login(t, "alice")}, "")
			assertRefused(t, err, dispatch.Unauthenticated, "set sasl.Config.ServerPrincipal")

			both := r.client(t, "alice", 0)
			t.Setenv("HADOOP_TOKEN_FILE_LOCATION", "")
			for want, source := range map[string]func(context.Context) (sasl.Token, error){"dora": token("dora", password), alice: hadoop.TokenFile("any", "")} {
				both.Token = source
				got, err := whoami(r.ours, both, "")
				require.NoError(t, err)
				assert.Equal(t, want, got)
			}
		})
	}
	t.Run("calls go on while tickets expire", func(t *testing.T) {
		f, brief := formats[0], r.client(t, "brief", 0)
		lasting := r.dial(t, r.ours, f.wire(brief, ""))
		for begun := time.Now(); time.Since(begun) < kdc.BriefLife+time.Second; time.Sleep(200 * time.Millisecond) {
			for _, peer := range []*conn.Client{lasting, r.dial(t, r.ours, f.wire(brief, ""))} {
				_, err := f.say(t.Context(), peer, "hello")
				require.NoError(t, err)
			}
		}
		r.Close()
		time.Sleep(kdc.BriefLife)
		_, err := f.say(t.Context(), r.dial(t, r.ours, f.wire(brief, "")), "hello")
		assertRefused(t, err, dispatch.Unavailable, "no KDC of STAGECOACH.TEST can be reached")
		_, err = f.say(t.Context(), lasting, "hello")
		assert.NoError(t, err)
	})
}

func TestOnlyTheServersLogNamesAKeytabThatItCannotRead(t *testing.T) {
	r, log := newRealm(t), new(record)
	r.sys = actor.NewSystem(actor.Config{Logger: new(zerolog.New(log))})
	defer func() { require.NoError(t, r.sys.Stop(t.Context())) }()
	address, path := r.serve(t, r.server(t)), r.Keytab("echo")
	require.NoError(t, os.Remove(path))
	for i, f := range formats {
		_, err := f.say(t.Context(), r.dial(t, address, f.wire(r.client(t, "alice", 0), "")), "hello")
		assertRefused(t, err, dispatch.Unavailable, "its log says why")
		assert.NotContains(t, err.Error(), filepath.Base(path))
		assert.Eventually(t, func() bool { return strings.Count(log.String(), filepath.Base(path)) > i }, time.Minute, 5*time.Millisecond)
	}
}

func TestJava(t *testing.T) {
	javapeer.Require(t)
	r := newRealm(t)
	java, err := javapeer.Secured.Serve(javapeer.Quick, "-Djava.security.krb5.conf="+r.Config(), filepath.Dir(r.Keytab("echo")))
	require.NoError(t, err)
	defer java.Close()
	do := func(words ...any) string {
		answer, err := java.Do(strings.TrimSpace(fmt.Sprintln(words...)))
		require.NoError(t, err)
		return answer
	}
	port := portOf(r.ours)

	for i, f := range formats {
		t.Run("our client and the server of "+f.name, func(t *testing.T) { r.scenarios(t, f, java.Addrs[i]) })
		t.Run("our server and the client of "+f.name, func(t *testing.T) {
			for _, level := range levels {
				assert.Equal(t, alice+", big, hello", do(f.name, port, level, "keytab:alice whoami big hello"))
				assert.Equal(t, "dora, big, hello", do(f.name, port, level, "token:dora:secret whoami big hello"))
			}
			assert.Equal(t, bobViaGateway, do(f.name, port, "auth-conf keytab:gateway:bob whoami"))
			assert.Regexp(t, "^ERR ", do(f.name, port, "auth-conf keytab:alice:bob whoami"))
			assert.Regexp(t, "^ERR ", do(f.name, port, "auth simple:alice whoami"))
			assert.Regexp(t, `^ERR .*InvalidToken: the token's password is wrong`, do(f.name, port, "auth token:dora:guess whoami"))
			assert.Regexp(t, `^ERR .*InvalidToken: the token has expired`, do(f.name, port, "auth token:expired:secret whoami"))
			assert.Regexp(t, `^ERR .*StandbyException`, do(f.name, port, "auth token:standby:secret whoami"))
		})
	}
	t.Run("Hadoop's refusals keep their meaning", func(t *testing.T) {
		f := formats[0]
		_, err := f.say(t.Context(), r.dial(t, java.Addr, f.wire(sasl.Config{Token: token("standby", password)}, "")), "hello")
		assertRefused(t, err, dispatch.Unavailable, "StandbyException")
		_, err = f.say(t.Context(), r.dial(t, java.Addr, f.wire(r.client(t, "alice", 0), "bob")), "hello")
		assertRefused(t, err, dispatch.Unauthenticated, "is not allowed to impersonate bob")
		assert.Regexp(t, "^ERR .*AuthorizationException", do("hadoop", port, "auth-conf keytab:alice:bob whoami"))
	})
	t.Run("Hadoop's pings, and HBase's wish for AES, do no harm", func(t *testing.T) {
		assert.Equal(t, "sleep:3500", do("hadoop", port, "auth-conf keytab:alice sleep:3500"))
		assert.Equal(t, "aes, big", do("hbase", port, "auth-conf keytab:alice aes big"))
	})
	t.Run("a stock HBase client reads a row", func(t *testing.T) {
		assert.Equal(t, "cluster-1 "+alice, do("stock", port, "auth-conf keytab:alice"))
		assert.Equal(t, "cluster-1 alice (auth:SIMPLE)", do("stock", portOf(r.serve(t, sasl.Config{})), "auth simple:alice"))
	})
	t.Run("HBase says that a request is too large", func(t *testing.T) {
		f := formats[1]
		_, err := f.say(t.Context(), r.dial(t, java.Addrs[1], f.wire(r.client(t, "alice", sasl.Authentication), "")), string(make([]byte, 1<<20+1)))
		assertRefused(t, err, dispatch.TooLarge, "RequestTooBigException")
	})
	t.Run("subclasses pass both ways", func(t *testing.T) {
		assert.Equal(t, "MapStatus=1 ReduceStatus=1 null", do("subclasses", port, "auth-conf token:dora:secret"))
		peer := r.dial(t, java.Addr, hadoop.Wire{Security: r.client(t, "alice", 0)})
		for _, c := range [][2]taskStatus{{{Map: &mapStatus{1}}, {Map: &mapStatus{2}}}, {{Reduce: &reduceStatus{3}}, {Reduce: &reduceStatus{4}}}, {}} {
			got, err := advance.Call(t.Context(), peer, c[0])
			require.NoError(t, err)
			assert.Equal(t, c[1], got)
		}
	})
}
