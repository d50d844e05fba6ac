package scenario

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

const secureToken = "Bearer 7f3a9c1e5b2d8046"

// certificate returns a self-signed one, and a pool that trusts it.
func (r *loadRig) certificate(template x509.Certificate) ([]tls.Certificate, *x509.CertPool) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(r, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, public, private)
	require.NoError(r, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(r, err)
	pool := x509.NewCertPool()
	pool.AddCert(leaf)
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, pool
}

func (r *loadRig) tlsPair(host string) (server, client *tls.Config) {
	certificates, roots := r.certificate(x509.Certificate{DNSNames: []string{host}})
	return &tls.Config{Certificates: certificates}, &tls.Config{RootCAs: roots}
}

func secureWhoAmI(ctx context.Context, _ string) (string, error) {
	return dispatch.InfoOf(ctx).Peer.Identity, nil
}

// secureTap keeps a copy of what is written to it, and passes that on.
type secureTap struct {
	net.Conn
	written *loadLog[string]
}

func (c secureTap) Write(p []byte) (int, error) {
	if c.written.add(string(p)); c.Conn == nil {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// tapped returns a client, and a function for all that it has put on the wire.
func (r *loadRig) tapped(cfg conn.ClientConfig) (*conn.Client, func() string) {
	var written loadLog[string]
	cfg.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := r.net.Dial(ctx, network, address)
		return secureTap{c, &written}, err
	}
	return r.dial(cfg), func() string { return strings.Join(written.all(), "") }
}

func TestTLSHidesTheTokenAndTheBodies(t *testing.T) {
	for _, secure := range []bool{true, false} {
		underLoad(t, func(r *loadRig) {
			var server, client *tls.Config
			if secure {
				server, client = r.tlsPair("load.test")
			}
			r.serve(conn.ServerConfig{TLS: server}, r.pool(dispatch.Spec{}, func(ctx context.Context, request string) (string, error) {
				assert.Equal(r, secure, dispatch.InfoOf(ctx).Peer.TLS != nil)
				return request, nil
			}))
			peer, wire := r.tapped(conn.ClientConfig{TLS: client, Token: loadToken(secureToken)})
			request := strings.Repeat("private", 100_000)
			assert.True(r, request == r.call(loadWork, peer, request))
			assert.Equal(r, secure, !strings.Contains(wire(), secureToken))
			assert.Equal(r, secure, !strings.Contains(wire(), "private"))
		})
	}
}

func TestMutualTLSGivesTheCertificatesIdentity(t *testing.T) {
	uri := []*url.URL{{Scheme: "spiffe", Host: "shop", Path: "/cart"}}
	name, hosts := pkix.Name{CommonName: "cart"}, []string{"cart.test"}
	for _, c := range []struct {
		template x509.Certificate
		auth     tls.ClientAuthType
		want     string
	}{
		{x509.Certificate{URIs: uri, Subject: name, DNSNames: hosts}, tls.RequireAndVerifyClientCert, "spiffe://shop/cart"},
		{x509.Certificate{Subject: name, DNSNames: hosts}, tls.RequireAndVerifyClientCert, "cart"},
		{x509.Certificate{DNSNames: hosts}, tls.RequireAndVerifyClientCert, "cart.test"},
		{x509.Certificate{Subject: name}, tls.RequireAnyClientCert, ""}, // not verified
	} {
		underLoad(t, func(r *loadRig) {
			server, client := r.tlsPair("load.test")
			client.Certificates, server.ClientCAs = r.certificate(c.template)
			server.ClientAuth = c.auth
			r.serve(conn.ServerConfig{TLS: server}, r.pool(dispatch.Spec{}, secureWhoAmI))
			assert.Equal(r, c.want, r.call(loadWork, r.dial(conn.ClientConfig{TLS: client}), ""))
		})
	}
}

func TestFailedTLSIsClearFinalAndNeverFallsBack(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(r *loadRig, server *conn.ServerConfig, client *conn.ClientConfig)
		code  dispatch.Code
		text  string
	}{
		"an unknown authority": {func(_ *loadRig, _ *conn.ServerConfig, c *conn.ClientConfig) {
			c.TLS.RootCAs = x509.NewCertPool()
		}, dispatch.Unauthenticated, "unknown authority"},
		"another host's certificate": {func(r *loadRig, s *conn.ServerConfig, c *conn.ClientConfig) {
			s.TLS, c.TLS = r.tlsPair("other.test")
		}, dispatch.Unauthenticated, "not load.test"},
		"no client certificate": {func(_ *loadRig, s *conn.ServerConfig, _ *conn.ClientConfig) {
			s.TLS.ClientAuth = tls.RequireAndVerifyClientCert
		}, dispatch.Unauthenticated, "certificate required"},
		"an unknown client certificate": {func(r *loadRig, s *conn.ServerConfig, c *conn.ClientConfig) {
			s.TLS.ClientAuth, s.TLS.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
			c.TLS.Certificates, _ = r.certificate(x509.Certificate{})
		}, dispatch.Unauthenticated, "certificate"},
		"a plaintext server": {func(_ *loadRig, s *conn.ServerConfig, c *conn.ClientConfig) {
			s.TLS, c.Plaintext = nil, true
		}, dispatch.Invalid, "does not speak TLS"},
		"a plaintext client": {func(_ *loadRig, s *conn.ServerConfig, c *conn.ClientConfig) {
			s.Plaintext, c.TLS, c.Token = true, nil, nil
		}, dispatch.Invalid, "requires TLS"},
	} {
		t.Run(name, func(t *testing.T) {
			underLoad(t, func(r *loadRig) {
				serverCfg, clientCfg := conn.ServerConfig{}, conn.ClientConfig{Token: loadToken(secureToken)}
				serverCfg.TLS, clientCfg.TLS = r.tlsPair("load.test")
				c.spoil(r, &serverCfg, &clientCfg)
				server := r.serve(serverCfg, r.pool(dispatch.Spec{}, secureWhoAmI))
				client, wire := r.tapped(clientCfg)

				begin := time.Now()
				_, err := loadRead.Call(r.Context(), client, "private")
				r.requireError(err, c.code, dispatch.NotRun)
				assert.ErrorContains(r, err, c.text)
				assert.Zero(r, time.Since(begin), "no retry")
				assert.Zero(r, r.stats(server).Requests)
				assert.NotContains(r, wire(), secureToken)
				assert.NotContains(r, wire(), "private")
			})
		})
	}
}

func TestBadCredentialsAreRefusedBeforeDecodingAndNotRetried(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		method, service, decoded := r.countingPool(secureWhoAmI)
		var seen loadLog[string]
		server := r.serve(conn.ServerConfig{Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) {
			if seen.add(token); token != secureToken {
				return "", errors.New("ask the key service for a token")
			}
			return "ann", nil
		}}, service)

		for _, cfg := range []conn.ClientConfig{{}, {Token: loadToken("wrong")}} {
			_, err := method.Call(r.Context(), r.dial(cfg), "")
			r.requireError(err, dispatch.Unauthenticated, dispatch.NotRun)
			assert.ErrorContains(r, err, "refused the credentials: ask the key service for a token")
		}
		time.Sleep(time.Minute)
		assert.Equal(r, []string{"", "wrong"}, seen.all())
		assert.Zero(r, decoded.Load())
		assert.EqualValues(r, 2, r.stats(server).Denied)
		assert.Equal(r, "ann", r.call(method, r.dial(conn.ClientConfig{Token: loadToken(secureToken)}), ""))
	})
}

func TestPassingFailureOfAuthenticateIsRetriedWithAFreshToken(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		r.serve(conn.ServerConfig{Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) {
			if token == "1" {
				return "", fmt.Errorf("the key service is %w", dispatch.Unavailable)
			}
			return token, nil
		}}, r.pool(dispatch.Spec{}, secureWhoAmI))
		var issued loadLog[int]
		client := r.dial(conn.ClientConfig{Token: func(context.Context) (string, error) { return fmt.Sprint(issued.add(0)), nil }})
		assert.Equal(r, "2", r.call(loadWork, client, ""))
	})
}

func TestAccessIsAllowedAndDeniedWithMatchingCounters(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		method, service, decoded := r.countingPool(secureWhoAmI)
		server := r.serve(conn.ServerConfig{Authenticate: loadTokenIsIdentity, Authorize: func(info dispatch.Info) error {
			if info.Peer.Identity != "admin" {
				return fmt.Errorf("%s may not call %v", info.Peer.Identity, info.Method)
			}
			return nil
		}}, service)
		admin, guest := r.dial(conn.ClientConfig{Token: loadToken("admin")}), r.dial(conn.ClientConfig{Token: loadToken("guest")})

		for _, request := range []string{"", strings.Repeat("x", 1<<20)} {
			r.call(method, admin, request)
			_, err := method.Call(r.Context(), guest, request)
			for _, err := range []error{err, method.Send(r.Context(), guest, request)} {
				r.requireError(err, dispatch.Denied, dispatch.NotRun)
				assert.ErrorContains(r, err, "guest may not call Counted.work")
			}
		}
		stats := r.stats(server)
		assert.Equal(r, []uint64{2, 4}, []uint64{stats.Requests, stats.Denied})
		assert.EqualValues(r, 2, decoded.Load())
	})
}

func TestPanickingHookAdmitsNothingAndSparesTheServer(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		server := r.serve(conn.ServerConfig{
			Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) { return token[:1], nil },
			Authorize: func(info dispatch.Info) error {
				if info.Peer.Identity == "x" {
					panic("no such user")
				}
				return nil
			},
		}, r.pool(dispatch.Spec{}, secureWhoAmI))
		for _, token := range []string{"", "x"} {
			_, err := loadRead.Call(r.Context(), r.dial(conn.ClientConfig{Token: loadToken(token)}), "")
			require.Error(r, err)
		}
		assert.Zero(r, r.stats(server).Requests)
		assert.Equal(r, "a", r.call(loadWork, r.dial(conn.ClientConfig{Token: loadToken("ann")}), ""))
	})
}

func TestInterceptorsOnBothSidesSeeHeadersAndIdentity(t *testing.T) {
	underLoad(t, func(r *loadRig) {
		check := func(ctx context.Context, info dispatch.Info, next func(context.Context) error) error {
			if info.Headers["tenant"] != info.Peer.Identity {
				return errors.New("not your tenant")
			}
			return next(ctx)
		}
		r.serve(conn.ServerConfig{Authenticate: loadTokenIsIdentity}, r.pool(dispatch.Spec{Interceptors: []dispatch.Interceptor{check}},
			func(ctx context.Context, _ string) (string, error) { return dispatch.InfoOf(ctx).Headers["trace"], nil }))
		client := r.dial(conn.ClientConfig{Token: loadToken("shop")})
		asShop := dispatch.Intercept(client, func(ctx context.Context, call *dispatch.Call, next dispatch.Target) error {
			call.SetHeader("tenant", "shop")
			return next.Do(ctx, call)
		})

		ctx := dispatch.WithHeader(r.Context(), "trace", "t1")
		trace, err := loadWork.Call(ctx, asShop, "")
		require.NoError(r, err)
		assert.Equal(r, "t1", trace)
		_, err = loadWork.Call(ctx, client, "")
		r.requireError(err, dispatch.Denied, dispatch.NotRun)
	})
}

func TestNoCredentialReachesALogOrAnError(t *testing.T) {
	const secret = "7f3a9c1e5b2d8046"
	underLoad(t, func(r *loadRig) {
		var out loadLog[string]
		logger := zerolog.New(secureTap{written: &out}).Level(zerolog.TraceLevel)
		r.sys = actor.NewSystem(actor.Config{Logger: &logger, Observe: func(e actor.Event) { out.add(fmt.Sprintf("%+v", e)) }})
		server := r.serve(conn.ServerConfig{Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) {
			if key, bad := strings.CutPrefix(token, "Basic "); bad {
				return "", fmt.Errorf("cannot parse %q", key)
			}
			return "ann", nil
		}}, r.pool(dispatch.Spec{}, func(context.Context, string) (string, error) { panic("a crash") }))

		ctx := dispatch.WithHeader(r.Context(), "authorization", secureToken)
		for _, token := range []string{secureToken, "Basic " + secret, strings.Repeat(secret, 1<<13)} {
			client := r.dial(conn.ClientConfig{Token: loadToken(token)})
			_, err := loadWork.Call(ctx, client, "")
			require.Error(r, err)
			out.add(fmt.Sprintf("%v %#v %v %+v", err, err, loadWork.Send(ctx, client, ""), r.stats(server)))
		}
		c, err := r.net.Dial(r.Context(), "tcp", loadAddress)
		require.NoError(r, err)
		_, err = io.WriteString(c, "GET /?key="+secret+" HTTP/1.1\r\nAuthorization: "+secureToken+"\r\n\r\n")
		require.NoError(r, errors.Join(err, c.Close()))
		synctest.Wait()
		require.NoError(r, r.sys.Shutdown(r.Context()))

		all := strings.Join(out.all(), "\n")
		for _, logged := range []string{"a crash", `cannot parse \"[token]\"`, "HTTP request"} {
			assert.Contains(r, all, logged)
		}
		assert.NotContains(r, all, secret[:8])
	})
}
