package scenario

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

// expiring takes tokens that are the times at which they expire.
func expiring() conn.ServerConfig {
	return conn.ServerConfig{
		Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) { return token, nil },
		Authorize: func(info dispatch.Info) error {
			if expiry, _ := time.Parse(time.RFC3339, info.Peer.Identity); time.Now().After(expiry) {
				return fmt.Errorf("%w: the token has expired", dispatch.Unauthenticated)
			}
			return nil
		},
	}
}

func lasting(d time.Duration) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return time.Now().Add(d).Format(time.RFC3339), nil }
}

func TestExpiredTokenIsReplacedAndNothingFails(t *testing.T) {
	for _, failFast := range []bool{false, true} {
		kitBubble(t, func(k *kit) {
			k.serve(expiring())
			client := k.client(conn.ClientConfig{Token: lasting(10 * time.Second), FailFast: failFast})
			for round := range 30 {
				if round%2 == 0 {
					kitEach(20, func(int) { k.works(client, 1) })
				}
				k.sendEntries(client, 100*round, 100*(round+1))
				time.Sleep(3700 * time.Millisecond)
			}
			k.inOrder(3000)
			require.EqualValues(k, 10, k.dials.Load())
		})
	}
}

func TestTokenThatIsNeverGoodFailsItsCallsAndCausesFewDials(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(expiring())
		client := k.client(conn.ClientConfig{Token: lasting(-time.Hour)})
		for range 1000 {
			_, err := kitEcho.Call(k.Context(), client, nil)
			k.failed(err, dispatch.Unauthenticated, dispatch.NotRun, "expired")
		}
		require.LessOrEqual(k, k.dials.Load(), int64(101))
	})
}

func TestConnectionsAgeOutAtDifferentTimesAndFailNothing(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		var dials []time.Time
		client := k.client(conn.ClientConfig{Attempts: 1, Dialer: k.wrapping(func(c net.Conn) net.Conn {
			k.locked(func() { dials = append(dials, time.Now()) })
			return c
		})})
		long := k.sleeping(k.within(2*time.Hour), client, time.Hour)
		for i := range 1800 {
			k.sendEntries(client, i, i+1)
			k.works(client, 1)
			time.Sleep(10 * time.Second)
		}
		require.NoError(k, <-long)
		k.inOrder(1800)
		ages := map[time.Duration]bool{}
		k.locked(func() {
			for i := 1; i < len(dials); i++ {
				require.InDelta(k, 30*time.Minute, dials[i].Sub(dials[i-1]), float64(3*time.Minute+10*time.Second))
				ages[dials[i].Sub(dials[i-1])] = true
			}
		})
		require.Greater(k, len(ages), 2)
	})
}

func TestHandshakeIsRetriedOnlyAfterAPassingFailure(t *testing.T) {
	errPlain, errPassing := errors.New("it said no"), fmt.Errorf("it is down: %w", dispatch.Unavailable)
	type sides struct {
		server conn.ServerConfig
		client conn.ClientConfig
		first  func(error) error // gives the error only once
	}
	token := func(err error) func(*sides) {
		return func(s *sides) { s.client.Token = func(context.Context) (string, error) { return "", s.first(err) } }
	}
	verify := func(err error) func(*sides) {
		return func(s *sides) {
			s.client.TLS.VerifyConnection = func(tls.ConnectionState) error { return s.first(err) }
		}
	}
	for name, c := range map[string]struct {
		arrange func(*sides)
		code    dispatch.Code // 0 if the call succeeds
		text    string
	}{
		"the token service is down": {arrange: token(errPassing)},
		"the token service is slow": {arrange: token(context.DeadlineExceeded)},
		"there is no token":         {token(errPlain), dispatch.Unauthenticated, "it said no"},
		"the client cannot verify":  {arrange: verify(errPassing)},
		"the client refuses":        {verify(errPlain), dispatch.Unauthenticated, "it said no"},
		"the server's hook is slow": {arrange: func(s *sides) {
			s.server.Authenticate = func(context.Context, dispatch.Peer, string) (string, error) {
				return "", s.first(context.DeadlineExceeded)
			}
		}},
		"the server's key is half written": {arrange: func(s *sides) {
			certificate := &s.server.TLS.Certificates[0]
			s.server.TLS = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate, s.first(errPlain) }}
		}},
		"the server refuses": {func(s *sides) {
			s.server.TLS.VerifyConnection = func(tls.ConnectionState) error { return s.first(errPlain) }
		}, dispatch.Unauthenticated, "bad certificate"},
		"the dialer refuses": {func(s *sides) {
			s.client.Dialer = func(context.Context, string, string) (net.Conn, error) {
				return nil, fmt.Errorf("%w: by policy", dispatch.Denied)
			}
		}, dispatch.Denied, "by policy"},
		"the versions differ": {func(s *sides) {
			s.server.TLS.MinVersion, s.client.TLS.MaxVersion = tls.VersionTLS13, tls.VersionTLS12
		}, dispatch.Invalid, "TLS settings"},
		"the client has no version": {func(s *sides) {
			s.client.TLS.MinVersion, s.client.TLS.MaxVersion = tls.VersionTLS13, tls.VersionTLS12
		}, dispatch.Invalid, "TLS settings"},
	} {
		t.Run(name, func(t *testing.T) {
			kitBubble(t, func(k *kit) {
				var used atomic.Bool
				s := sides{first: func(err error) error {
					if used.Swap(true) {
						return nil
					}
					return err
				}}
				s.server.TLS, s.client.TLS = loopbackTLS(k.T)
				c.arrange(&s)
				k.serve(s.server)
				_, err := kitEcho.Call(k.Context(), k.client(s.client), nil)
				if c.code == 0 {
					require.NoError(k, err)
					return
				}
				k.failed(err, c.code, dispatch.NotRun, c.text)
				require.LessOrEqual(k, k.dials.Load(), int64(1))
			})
		})
	}
}

func loopbackTLS(t *testing.T) (server, client *tls.Config) {
	certificates, roots := (&loadRig{T: t}).certificate(x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}})
	return &tls.Config{Certificates: certificates}, &tls.Config{RootCAs: roots}
}

func TestCertificateHooksGetAContextThatEnds(t *testing.T) {
	for _, side := range []string{"server", "client"} {
		kitBubble(t, func(k *kit) {
			ended := make(chan struct{})
			hang := func(ctx context.Context) error {
				<-ctx.Done()
				close(ended)
				return ctx.Err()
			}
			server, client := loopbackTLS(k.T)
			if side == "server" {
				server = &tls.Config{GetCertificate: func(i *tls.ClientHelloInfo) (*tls.Certificate, error) { return nil, hang(i.Context()) }}
			} else {
				server.ClientAuth = tls.RequestClientCert
				client.GetClientCertificate = func(i *tls.CertificateRequestInfo) (*tls.Certificate, error) { return nil, hang(i.Context()) }
			}
			k.serve(conn.ServerConfig{TLS: server})
			_, err := kitEcho.Call(k.Context(), k.client(conn.ClientConfig{TLS: client, Attempts: 1}), nil)
			k.failed(err, dispatch.Unavailable, dispatch.NotRun, "cannot connect")
			<-ended
		})
	}
}

func TestAddressMayHaveAnIPv6Zone(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, err := conn.Dial(k.sys, "[::1%lo]:1099", conn.ClientConfig{})
		assert.NoError(k, err, "it is loopback")
		server, client := loopbackTLS(k.T)
		k.serve(conn.ServerConfig{TLS: server})
		k.works(k.dial("[::1%lo]:1099", conn.ClientConfig{TLS: client, Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return k.dialer(ctx, network, kitAddress)
		}}), 1)
	})
}

func TestServerEndsWhenItsListenerFailsForGood(t *testing.T) {
	kitBubble(t, func(k *kit) {
		errGone := errors.New("the tunnel has gone")
		server := k.serveOn(kitAccepts{k.network.Listen(kitAddress), func() (net.Conn, error) {
			time.Sleep(time.Second)
			return nil, errGone
		}}, conn.ServerConfig{})
		<-server.Done()
		require.ErrorIs(k, server.Err(), errGone)
		require.Len(k, k.takeCrashes(), 1)
	})
}
