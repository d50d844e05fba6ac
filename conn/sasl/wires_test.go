package sasl_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/dispatch"
)

// These tests use tokens and a network in memory, so they need no KDC.

// record is a buffer for several goroutines.
type record struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (r *record) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.data.Write(p)
}

func (r *record) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.data.String()
}

type rig struct {
	format
	t       *testing.T
	sys     *actor.System
	network *conntest.Network
	server  *conn.Server
	log     record
	// socket may put something around a client's end.
	socket func(net.Conn) net.Conn
}

// onBothWires runs test on fake time.
func onBothWires(t *testing.T, test func(*testing.T, *rig)) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &rig{format: f, t: t, network: conntest.NewNetwork(t), socket: func(c net.Conn) net.Conn { return c }}
				r.sys = actor.NewSystem(actor.Config{Logger: new(zerolog.New(&r.log))})
				test(t, r)
				require.NoError(t, r.sys.Shutdown(t.Context()))
				for _, secret := range []string{password, base64.StdEncoding.EncodeToString([]byte(password)), "response="} {
					assert.NotContains(t, r.log.String(), secret)
				}
			})
		})
	}
}

func (r *rig) serve(c sasl.Config, cfg conn.ServerConfig) {
	cfg.Wires = bothWires(c)
	server, err := conn.Serve(r.sys, r.network.Listen("127.0.0.1:0"), cfg, services(r.t, r.sys)...)
	require.NoError(r.t, err)
	r.server = server
}

func (r *rig) dial(w conn.Wire) *conn.Client {
	peer, err := conn.Dial(r.sys, r.server.Addr().String(), conn.ClientConfig{Wire: w, Attempts: 1,
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			c, err := r.network.Dial(ctx, network, address)
			return r.socket(c), err
		}})
	require.NoError(r.t, err)
	return peer
}

func (r *rig) dialAsAlice(p sasl.Protection) *conn.Client {
	return r.dial(r.wire(sasl.Config{Token: token("alice", password), Protection: p}, ""))
}

// tap sees, and may change, what a client writes and reads.
type tap struct {
	net.Conn
	out, in func([]byte)
}

func (t tap) Write(p []byte) (int, error) {
	p = slices.Clone(p)
	t.out(p)
	return t.Conn.Write(p)
}

func (t tap) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	t.in(p[:n])
	return n, err
}

func TestOnlyPrivacyHidesTheCallsAndEveryLevelOutlastsAnIdleSpell(t *testing.T) {
	onBothWires(t, func(t *testing.T, r *rig) {
		for _, level := range levels {
			r.serve(sasl.Config{Password: passwords, Protection: all}, conn.ServerConfig{})
			var seen record
			note := func(p []byte) { _, _ = seen.Write(p) }
			r.socket = func(c net.Conn) net.Conn { return tap{c, note, note} }
			peer := r.dialAsAlice(level)
			for range 3 {
				r.exercise(t, peer, "alice")
				time.Sleep(7 * time.Second)
				for _, a := range r.sys.Snapshot().Actors {
					require.NotRegexp(t, "^/server.*/reader$", a.Path)
				}
			}
			assert.Equal(t, 1, strings.Count(seen.String(), "rspauth="), "handshakes")
			assert.Equal(t, level != sasl.Privacy, strings.Contains(seen.String(), "whoami"))
			assert.Equal(t, level != sasl.Privacy, strings.Contains(seen.String(), "7777777777777777"))
		}
	})
}

func TestARefusalNamesItsCauseAtOnce(t *testing.T) {
	secured := sasl.Config{Password: passwords}
	noToken := func(context.Context) (sasl.Token, error) { return sasl.Token{}, sasl.ErrNoToken }
	onBothWires(t, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			server, client sasl.Config
			user           string
			code           dispatch.Code
			cause          string
		}{
			{secured, sasl.Config{Token: token("alice", "guess")}, "", dispatch.Unauthenticated, "InvalidToken: the token's password is wrong"},
			{secured, sasl.Config{Token: token("expired", password)}, "", dispatch.Unauthenticated, "InvalidToken: the token has expired"},
			{secured, sasl.Config{Token: token("standby", password)}, "", dispatch.Unavailable, "not active"},
			{secured, sasl.Config{Token: token("starting", password)}, "", dispatch.Unavailable, "still loading"},
			{secured, sasl.Config{Token: token("alice", password)}, "root", dispatch.Unauthenticated, `cannot act for "root"`},
			{secured, sasl.Config{}, "alice", dispatch.Unauthenticated, "set Wire.Security"},
			{secured, secured, "", dispatch.Unauthenticated, "needs Kerberos or Token"},
			{secured, sasl.Config{Token: token("alice", password), Protection: sasl.Integrity}, "", dispatch.Unauthenticated, `offers the protection "auth-conf"`},
			{sasl.Config{Password: passwords, Protection: all &^ sasl.Privacy}, sasl.Config{Token: token("alice", password)}, "", dispatch.Unauthenticated, `accepts only "auth-conf"`},
			{sasl.Config{}, sasl.Config{Token: token("alice", password), Protection: all}, "", dispatch.Unauthenticated, "does not fall back"},
			{sasl.Config{Password: passwords, AllowSimple: true}, sasl.Config{Token: noToken}, "", dispatch.Unauthenticated, "there is no delegation token"},
		} {
			r.serve(c.server, conn.ServerConfig{})
			begun := time.Now()
			_, err := r.say(t.Context(), r.dial(r.wire(c.client, c.user)), "hello")
			assertRefused(t, err, c.code, c.cause)
			assert.Zero(t, time.Since(begun), c.cause)
		}
		time.Sleep(time.Minute)
		assert.Contains(t, r.log.String(), "the token's password is wrong")
	})
}

func TestAllowSimpleGivesNoIdentity(t *testing.T) {
	onBothWires(t, func(t *testing.T, r *rig) {
		r.serve(sasl.Config{Password: passwords, AllowSimple: true}, conn.ServerConfig{})
		r.exercise(t, r.dial(r.wire(sasl.Config{}, "root")), "root (auth:SIMPLE)")
		r.exercise(t, r.dialAsAlice(sasl.Privacy), "alice")
	})
}

func TestAuthenticateSeesTheProvedUser(t *testing.T) {
	onBothWires(t, func(t *testing.T, r *rig) {
		r.serve(sasl.Config{Password: passwords}, conn.ServerConfig{Authenticate: func(_ context.Context, p dispatch.Peer, _ string) (string, error) {
			return strings.ToUpper(p.Identity), nil
		}})
		r.exercise(t, r.dialAsAlice(sasl.Privacy), "ALICE")
	})
}

func TestABusyConnectionEndsByMaxAgeOnlyIfItsCredentialsNoLongerPass(t *testing.T) {
	for _, change := range []string{"token expired", "password changed", "user barred", "user renamed", "hook panics"} {
		t.Run(change, func(t *testing.T) {
			onBothWires(t, func(t *testing.T, r *rig) {
				var changed atomic.Bool
				now := func(what string) bool { return changed.Load() && change == what }
				r.serve(sasl.Config{Password: func(ctx context.Context, identifier []byte) (string, []byte, error) {
					switch {
					case now("token expired"):
						return "", nil, errors.New("the token has expired")
					case now("password changed"):
						return "alice", []byte("other"), nil
					}
					return passwords(ctx, identifier)
				}}, conn.ServerConfig{Authenticate: func(_ context.Context, p dispatch.Peer, _ string) (string, error) {
					switch {
					case now("user barred"):
						return "", errors.New("barred")
					case now("user renamed"):
						return "bob", nil
					case now("hook panics"):
						panic("a fault in the hook")
					}
					return "user " + p.Identity, nil
				}})
				var dials atomic.Int32
				r.socket = func(c net.Conn) net.Conn { dials.Add(1); return c }
				peer := r.dialAsAlice(sasl.Privacy)
				callFor := func(minutes int) (user string, err error) {
					for range 2 * minutes {
						time.Sleep(30 * time.Second) // too short for either side to call it idle
						user, err = r.say(t.Context(), peer, "whoami")
					}
					return user, err
				}

				user, err := callFor(70)
				require.NoError(t, err)
				assert.Equal(t, "user alice", user)
				assert.EqualValues(t, 1, dials.Load())

				changed.Store(true)
				user, _ = callFor(35)
				assert.NotEqual(t, "user alice", user)
			})
		})
	}
}

func TestADamagedTokenEndsTheConnectionWithItsCause(t *testing.T) {
	damage := func(p []byte) {
		if len(p) > 400 {
			p[len(p)-100] ^= 1
		}
	}
	spare := func([]byte) {}
	onBothWires(t, func(t *testing.T, r *rig) {
		ran := make(chan struct{}, 8)
		r.serve(sasl.Config{Password: passwords, Protection: all}, conn.ServerConfig{Authorize: func(dispatch.Info) error {
			ran <- struct{}{}
			return nil
		}})
		for _, level := range levels[1:] {
			for runs, between := range []tap{{out: damage, in: spare}, {out: spare, in: damage}} {
				r.socket = func(c net.Conn) net.Conn { return tap{c, between.out, between.in} }
				begun := time.Now()
				_, err := r.say(t.Context(), r.dialAsAlice(level), strings.Repeat("x", 1000))
				assert.ErrorContains(t, err, "a wrap token was refused: its checksum is wrong")
				assert.Equal(t, dispatch.Unknown, dispatch.OutcomeOf(err))
				assert.Zero(t, time.Since(begun))
				require.Len(t, ran, runs)
				for range runs {
					<-ran
				}
			}
		}
	})
}

// afar and afarListener are in memory, and only say that they are beyond loopback.
type (
	afar         struct{ net.Conn }
	afarListener struct{ net.Listener }
)

func (afar) RemoteAddr() net.Addr   { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }
func (afarListener) Addr() net.Addr { return afar{}.RemoteAddr() }

func TestOnlyPrivacyAloneNeedsNoPlaintext(t *testing.T) {
	onBothWires(t, func(t *testing.T, r *rig) {
		serve := func(wires ...conn.Wire) error {
			_, err := conn.Serve(r.sys, afarListener{r.network.Listen("127.0.0.1:0")}, conn.ServerConfig{Wires: wires}, services(t, r.sys)...)
			return err
		}
		private := r.wire(sasl.Config{Password: passwords}, "")
		assert.NoError(t, serve(private))
		assert.ErrorContains(t, serve(private, conn.Native), "Plaintext")
		assert.ErrorContains(t, serve(r.wire(sasl.Config{Password: passwords, Protection: all}, "")), "Plaintext")
		assert.ErrorContains(t, serve(r.wire(sasl.Config{Password: passwords, AllowSimple: true}, "")), "Plaintext")
		assert.ErrorContains(t, serve(r.wire(sasl.Config{Protection: sasl.Privacy}, "")), "none of Kerberos, Token and Password")

		r.serve(sasl.Config{Password: passwords}, conn.ServerConfig{})
		r.socket = func(c net.Conn) net.Conn { return afar{c} }
		r.exercise(t, r.dialAsAlice(sasl.Privacy), "alice")
		_, err := r.say(t.Context(), r.dialAsAlice(all), "hello")
		assertRefused(t, err, dispatch.Invalid, "Plaintext")
	})
}
