package main

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest/javapeer"
	"github.com/stagecoach/stagecoach/conn/conntest/kdc"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/conn/sasl/kerberos"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
	"github.com/stagecoach/stagecoach/registry"
)

func TestASecuredServeNamesTheProvedUser(t *testing.T) {
	k, sys := kdc.New(t), actortest.NewSystem(t)
	address := startServing(t, "-principal", "echo/localhost", "-keytab", k.Keytab("echo"), "-qop", "auth-conf,auth-int", "-token", "secret")
	login, err := kerberos.FromKeytab(sys, "alice", k.Keytab("alice"))
	require.NoError(t, err)
	token := func(context.Context) (sasl.Token, error) {
		return sasl.Token{Identifier: []byte("\x03bob"), Password: []byte("secret")}, nil
	}
	for want, wire := range map[string]conn.Wire{
		"alice@" + kdc.Realm: hadoop.Wire{Security: sasl.Config{Kerberos: login, ServerPrincipal: "echo/localhost"}},
		"bob":                hadoop.Wire{Security: sasl.Config{Token: token, Protection: sasl.Integrity}},
		"":                   conn.Native,
	} {
		peer, err := conn.Dial(sys, address, conn.ClientConfig{Wire: wire})
		require.NoError(t, err)
		got, err := echo.Say(t.Context(), peer, "whoami")
		assert.Equal(t, want == "", err != nil, "%v", err)
		assert.Equal(t, want, got)
	}
}

// A standby serves this method too.
var getState = dispatch.NewMethod[*emptypb.Empty, *wrapperspb.Int32Value](generated, "getHAServiceState", dispatch.Idempotent)

// freezable drops what is written to it while it is frozen, as if the peer had stopped.
type freezable struct {
	net.Conn
	frozen *atomic.Bool
}

func (f freezable) Write(p []byte) (int, error) {
	if f.frozen.Load() {
		return len(p), nil
	}
	return f.Conn.Write(p)
}

func TestASecuredPairOfNameNodes(t *testing.T) {
	javapeer.Require(t)
	k, sys := kdc.New(t), actortest.NewSystem(t)
	java, err := javapeer.NameNodes.Serve(javapeer.Quick, "-Djava.security.krb5.conf="+k.Config(), t.TempDir(), k.Keytab("hdfs"))
	require.NoError(t, err)
	defer java.Close()
	tell := func(words ...string) {
		_, err := java.Do(words...)
		require.NoError(t, err)
	}
	pair := []string{strings.Replace(java.Addrs[0], "127.0.0.1", "localhost", 1), strings.Replace(java.Addrs[1], "127.0.0.1", "localhost", 1)}
	ls := func(args ...string) (string, error) {
		var out strings.Builder
		err := run(t.Context(), append(append([]string{"ls", "-namenode", strings.Join(pair, ",")}, args...), "/alice"), &out)
		return out.String(), err
	}
	assertLists := func(t *testing.T) {
		t.Helper()
		listing, err := ls()
		require.NoError(t, err)
		assert.Contains(t, listing, `"notes"`)
	}
	t.Setenv("KRB5CCNAME", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("HADOOP_TOKEN_FILE_LOCATION", "")

	t.Run("ls needs kinit, and then shows only what is the user's", func(t *testing.T) {
		_, err := ls()
		require.ErrorContains(t, err, "run kinit")
		cache, err := k.Kinit("alice")
		require.NoError(t, err)
		t.Setenv("KRB5CCNAME", cache)
		assertLists(t)
		_, err = ls("-keytab", k.Keytab("gateway"))
		assert.ErrorIs(t, err, hadoop.ErrAccessControl)
		assert.ErrorContains(t, run(t.Context(), []string{"ls", "-namenode", pair[0], "-principal", "nn/_HOST", "/"}, io.Discard), `it is "hdfs/localhost"`)
	})
	t.Run("a token that one has issued works also after a failover", func(t *testing.T) {
		for active, format := range []string{"WRITABLE", "PROTOBUF"} {
			file := filepath.Join(t.TempDir(), "tokens")
			tell("token", file, format)
			t.Setenv("HADOOP_TOKEN_FILE_LOCATION", file)
			assertLists(t)
			tell("active", []string{"1", "0"}[active])
			assertLists(t)
		}
	})

	login, err := kerberos.FromKeytab(sys, "alice", k.Keytab("alice"))
	require.NoError(t, err)
	var firstIsFrozen atomic.Bool
	active, err := registry.LookupIn(sys, registry.Fixed(pair...), "hdfs", registry.Config{Client: conn.ClientConfig{
		Wire: hadoop.Wire{Security: sasl.Config{Kerberos: login, ServerPrincipal: "hdfs/_HOST"}},
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			c, err := new(net.Dialer).DialContext(ctx, network, address)
			if err == nil && address == pair[0] {
				c = freezable{c, &firstIsFrozen}
			}
			return c, err
		},
	}})
	require.NoError(t, err)

	t.Run("no call fails through a failover, and calls stay with the active one", func(t *testing.T) {
		for _, next := range []string{"1", "0"} {
			var done atomic.Bool
			var caller sync.WaitGroup
			caller.Go(func() {
				for last := false; !last; time.Sleep(5 * time.Millisecond) {
					last = done.Load()
					assert.NoError(t, list(t.Context(), active, "/alice", io.Discard))
				}
			})
			tell("active", next)
			done.Store(true)
			caller.Wait()
			for range 100 {
				const isActive = 1
				state, err := getState.Call(t.Context(), active, &emptypb.Empty{})
				require.NoError(t, err)
				require.EqualValues(t, isActive, state.Value)
			}
		}
	})
	t.Run("a frozen one is left", func(t *testing.T) {
		firstIsFrozen.Store(true)
		tell("active", "1")
		require.Eventually(t, func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return list(ctx, active, "/alice", io.Discard) == nil
		}, time.Minute, time.Millisecond)
		for range 100 {
			require.NoError(t, list(t.Context(), active, "/alice", io.Discard))
		}
	})
}
