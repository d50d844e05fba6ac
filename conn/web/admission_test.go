package web

import (
	"bytes"
	"compress/gzip"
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
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestACallPassesTheServersHooksAndCounters(t *testing.T) {
	r := newRig(t, conn.ServerConfig{
		Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) {
			if name, ok := strings.CutPrefix(token, "token-of-"); ok {
				return name, nil
			}
			return "", fmt.Errorf("%q is unknown", token)
		},
		Authorize: func(info dispatch.Info) error {
			if info.Peer.Identity != "ann" {
				return errors.New("only ann")
			}
			return nil
		},
		Lane: func(info dispatch.Info) dispatch.Lane { return info.Lane },
	})
	r.refused(r.post("/Shop/absent", `""`), http.StatusUnauthorized, "refused the credentials")
	r.refused(r.post("/Shop/sayHello", `""`, "Authorization", "Bearer a-wrong-secret"), http.StatusUnauthorized, `"[token]" is unknown`)
	r.refused(r.post("/Shop/sayHello", `""`, "Authorization", "Bearer token-of-bob"), http.StatusForbidden, "only ann")
	r.refused(r.post("/grpc.health.v1.Health/Check", `{}`), http.StatusUnauthorized, "refused the credentials")
	assert.Zero(t, r.runs.Load())

	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	r.post("/Shop/sayHello", `""`, "Authorization", "bearer token-of-ann", "Traceparent", trace, laneHeader, "priority", "User-Agent", "test")
	info := <-r.infos
	assert.Equal(t, "ann", info.Peer.Identity)
	assert.True(t, info.Peer.Local && info.Peer.Addr.(*net.TCPAddr).IP.IsLoopback())
	assert.Equal(t, dispatch.Priority, info.Lane)
	assert.Equal(t, map[string]string{"traceparent": trace, "user-agent": "test"}, info.Headers)
	r.until(func(s conn.Stats) bool { return s.Denied == 4 && s.Requests == 1 })
}

func TestInspectDecidesWhoMayUseReflection(t *testing.T) {
	r := newRig(t, conn.ServerConfig{
		Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) {
			if token == "" {
				return "", errors.New("no token")
			}
			return token, nil
		},
		Inspect: func(peer dispatch.Peer) bool { return peer.Identity == "root" },
	})
	for _, version := range []string{"v1", "v1alpha"} {
		for token, words := range map[string]string{"root": "test.Lab", "ann": "closed to this peer", "": "no token"} {
			url := r.http.URL + "/grpc.reflection." + version + ".ServerReflection/ServerReflectionInfo"
			request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(envelopes(`{"listServices":""}`)))
			require.NoError(t, err)
			request.Header = http.Header{"Content-Type": {"application/connect+json"}, "Authorization": {strings.TrimSpace("Bearer " + token)}}
			response, err := r.h2.Do(request)
			require.NoError(t, err)
			body, _ := io.ReadAll(response.Body)
			response.Body.Close()
			assert.Contains(t, string(body), words)
		}
	}
}

// from has the handler take a request as if it came from another machine, without a network.
func (r *rig) from(address, path string, headers ...string) reply {
	request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(`{}`))
	request.RemoteAddr, request.ProtoMajor = address, 2
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	recorder := httptest.NewRecorder()
	r.http.Config.Handler.ServeHTTP(recorder, request)
	return reply{recorder.Result(), recorder.Body.String()}
}

func TestAnOutsideCallerIsNotTrusted(t *testing.T) {
	const outside, local = "192.0.2.1:5000", "127.0.0.1:5000"
	const describe, reflection = "/stagecoach.Reflection/describe", "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
	r := newRig(t, conn.ServerConfig{})
	r.refused(r.from(outside, "/Shop/ping"), http.StatusForbidden, "requires TLS")
	assert.Equal(t, http.StatusOK, r.from(local, describe).StatusCode)
	r.refused(r.from(local, describe, "X-Forwarded-For", "192.0.2.1"), http.StatusForbidden, "closed to this peer")

	r = newRig(t, conn.ServerConfig{Plaintext: true})
	assert.Equal(t, http.StatusOK, r.from(outside, "/Shop/ping").StatusCode)
	assert.Equal(t, http.StatusOK, r.from(outside, "/grpc.health.v1.Health/Check").StatusCode)
	r.refused(r.from(outside, describe), http.StatusForbidden, "closed to this peer")
	assert.Contains(t, r.from(outside, reflection, "Content-Type", "application/connect+json").body, "closed to this peer")
}

func TestAClientCertificateGivesTheIdentity(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "ann"}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	authority := x509.NewCertPool()
	authority.AddCert(leaf)
	mutual := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: authority, RootCAs: authority,
	}

	r := unstartedRig(t, conn.ServerConfig{TLS: mutual})
	r.http.TLS = mutual
	r.http.StartTLS()
	r.http.Client().Transport.(*http.Transport).TLSClientConfig = mutual
	r.post("/Shop/sayHello", `""`)
	peer := (<-r.infos).Peer
	assert.Equal(t, "ann", peer.Identity)
	assert.NotNil(t, peer.TLS)

	r = newRig(t, conn.ServerConfig{TLS: mutual, Plaintext: true})
	r.refused(r.post("/Shop/ping", ""), http.StatusUnauthorized, "client certificate")
	r = newRig(t, conn.ServerConfig{TLS: &tls.Config{Certificates: mutual.Certificates}})
	r.refused(r.post("/Shop/ping", ""), http.StatusForbidden, "requires TLS")
}

// login is never asked to prove anything, since no Java client connects.
type login struct{ sasl.Kerberos }

func TestAServerThatDemandsKerberosTakesNoAnonymousCaller(t *testing.T) {
	secure := sasl.Config{Kerberos: login{}}
	cfg := conn.ServerConfig{Wires: []conn.Wire{hadoop.Wire{Security: secure}, hbase.Wire{Security: secure}}}
	r := newRig(t, cfg)
	r.refused(r.post("/Shop/ping", ""), http.StatusUnauthorized, "only callers who prove who they are")

	cfg.Authenticate = func(_ context.Context, peer dispatch.Peer, token string) (string, error) {
		if token == "secret" {
			return "ann", nil
		}
		return peer.Identity, nil
	}
	r = newRig(t, cfg)
	r.refused(r.post("/Shop/ping", ""), http.StatusUnauthorized, "only callers who prove who they are")
	assert.Equal(t, http.StatusOK, r.post("/Shop/ping", "", "Authorization", "Bearer secret").StatusCode)

	secure.AllowSimple = true
	r = newRig(t, conn.ServerConfig{Wires: []conn.Wire{hadoop.Wire{Security: secure}}})
	assert.Equal(t, http.StatusOK, r.post("/Shop/ping", "").StatusCode)
}

func TestAServerWhoseTLSHooksMayDemandACertificateTakesNoUncheckedCaller(t *testing.T) {
	own, refusal := make([]tls.Certificate, 1), errors.New("no certificate")
	for _, config := range []*tls.Config{
		{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			return &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert}, nil
		}},
		{Certificates: own, ClientAuth: tls.RequestClientCert, VerifyConnection: func(tls.ConnectionState) error { return refusal }},
		{Certificates: own, ClientAuth: tls.RequestClientCert, VerifyPeerCertificate: func([][]byte, [][]*x509.Certificate) error { return refusal }},
	} {
		r := unstartedRig(t, conn.ServerConfig{TLS: config})
		r.http.StartTLS()
		r.refused(r.post("/Shop/ping", ""), http.StatusUnauthorized, "client certificate")

		anyone := func(context.Context, dispatch.Peer, string) (string, error) { return "", nil }
		r = unstartedRig(t, conn.ServerConfig{TLS: config, Authenticate: anyone})
		r.http.StartTLS()
		assert.Equal(t, http.StatusOK, r.post("/Shop/ping", "").StatusCode)
	}
}

// Some proxies add no header, so a caller on loopback may be anyone.
func TestTheSnapshotNeedsAnIdentity(t *testing.T) {
	r := newRig(t, conn.ServerConfig{Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) { return token, nil }})
	r.refused(r.post("/stagecoach.Snapshot/look", "{}"), http.StatusForbidden, "needs an identity")
	assert.Equal(t, http.StatusOK, r.post("/stagecoach.Snapshot/look", "{}", "Authorization", "Bearer ann").StatusCode)
}

func TestOnlyPagesOfTheSameOrAListedOriginMayCall(t *testing.T) {
	r := newRig(t, conn.ServerConfig{}, "HTTPS://App.example.com:443/")
	for origin, site := range map[string]string{
		"https://other.example.com": "cross-site",
		"http://127.0.0.1:1":        "same-site",
		"null":                      "",
		"http://rebound.example":    "same-origin",
	} {
		got := r.post("/Shop/sayHello", `""`, "Origin", origin, "Sec-Fetch-Site", site)
		r.refused(got, http.StatusForbidden, "pass its origin")
		assert.Empty(t, got.Header.Get("Access-Control-Allow-Origin"))
	}
	assert.Zero(t, r.runs.Load())
	assert.Equal(t, http.StatusOK, r.post("/Shop/ping", "", "Origin", r.http.URL, "Sec-Fetch-Site", "same-origin").StatusCode)
	got := r.post("/Shop/ping", "", "Origin", "https://app.example.com", "Sec-Fetch-Site", "cross-site")
	assert.Equal(t, "{} https://app.example.com", got.body+" "+got.Header.Get("Access-Control-Allow-Origin"))

	for _, wrong := range []string{"*", "app.example.com", "https://*.example.com", "https://example.com/app"} {
		assert.Panics(t, func() { Handler(r.server, wrong) }, wrong)
	}
}

func zipped(plain string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, plain)
	w.Close()
	return out.String()
}

func TestBadInputGetsAClearErrorAndDoesNotRun(t *testing.T) {
	const limit = 100_000
	r := newRig(t, conn.ServerConfig{MaxFrame: limit})
	quoted := func(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }
	unsized := func(body string) io.Reader { return io.MultiReader(strings.NewReader(body)) }

	r.refused(r.post("/Shop/place", `{"item":`), http.StatusBadRequest, "Shop.place")
	r.refused(r.post("/Shop/place", `{"itme":"tea"}`), http.StatusBadRequest, "itme")
	r.refused(r.post("/Shop/place", `{"count":"many"}`), http.StatusBadRequest, "count")
	r.refused(r.post("/Shop/sayHello", ``), http.StatusBadRequest, "Shop.sayHello")
	r.refused(r.post("/Shop/sayHello", quoted(limit+1)), http.StatusTooManyRequests, "limit of 100000")
	r.refused(r.postFrom(unsized(quoted(limit+1)), "/Shop/sayHello"), http.StatusTooManyRequests, "limit of 100000")
	r.refused(r.post("/Shop/sayHello", zipped(quoted(limit+1)), "Content-Encoding", "gzip"), http.StatusTooManyRequests, "limit of 100000")
	r.refused(r.post("/Shop/sayHello", zipped(`"Jack"`)[:20], "Content-Encoding", "gzip"), http.StatusBadRequest, "not valid gzip")
	r.refused(r.post("/Shop/sayHello", `""`, "Content-Type", "application/proto"), http.StatusBadRequest, "call it with JSON")
	r.refused(r.post("/test.Lab/Echo", "\xff", "Content-Type", "application/proto"), http.StatusBadRequest, "test.Lab.Echo")
	r.refused(r.post("/test.Lab/Repeat", `""`), http.StatusBadRequest, "is a stream")
	r.refused(r.post("/Shop/sayHi", `""`), http.StatusNotImplemented, "it offers ping, place, sayHello")
	r.refused(r.post("/", `""`), http.StatusNotImplemented, "on offer: Shop")
	r.refused(r.post("/Shop/sayHello", `""`, "Content-Type", "text/plain"), http.StatusUnsupportedMediaType, "application/json")
	for body, words := range map[string]string{
		"":                     "exactly one message",
		envelopes(`""`, `""`):  "exactly one message",
		`"Jack"`:               "a flag and a length",
		"\x00\xff\xff\xff\xff": "limit of 100000",
	} {
		got := r.post("/Shop/sayHello", body, "Content-Type", "application/connect+json")
		assert.Contains(t, got.body, words)
		assert.Contains(t, got.body, "not-run")
	}
	for _, compress := range []connect.ClientOption{connect.WithClientOptions(), connect.WithSendGzip()} {
		_, err := r.call(t.Context(), echo, quoted(limit), connect.WithGRPC(), compress)
		r.failed(err, connect.CodeResourceExhausted, "not-run")
	}
	assert.Zero(t, r.runs.Load())
	r.until(func(s conn.Stats) bool { return s.Refused == 18 })

	for _, got := range []reply{
		r.post("/Shop/sayHello", quoted(limit)),
		r.postFrom(unsized(quoted(limit)), "/Shop/sayHello"),
		r.post("/Shop/sayHello", zipped(quoted(limit)), "Content-Encoding", "gzip"),
	} {
		assert.Equal(t, limit+len("Hello "), len(got.body), "a message at the limit passes")
	}
	r.holdsNothing()
}

func TestJSONThatWouldTakeFarMoreMemoryThanItsSizeIsRefused(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	count := dispatch.NewMethod[*structpb.ListValue, *text](dispatch.Protocol{Name: "Lists", Codec: lab.Codec}, "Count")
	r.add(dispatch.Spec{}, count.Handle(func(_ context.Context, list *structpb.ListValue) (*text, error) {
		return &text{Value: fmt.Sprint(len(list.GetValues()))}, nil
	}))
	objects := func(n int) string { return "[" + strings.Repeat("{},", n-1) + "{}]" }
	assert.Equal(t, `"1000"`, r.post("/Lists/Count", objects(1000)).body)
	r.refused(r.post("/Lists/Count", objects(300_000)), http.StatusTooManyRequests, "too many values")
}

func TestLargeCallsAreRefusedOverTheBudgetAndSmallOnesPass(t *testing.T) {
	r := newRig(t, conn.ServerConfig{Budget: 1 << 20})
	r.http.Client().Transport.(*http.Transport).ExpectContinueTimeout = time.Minute // or it sends the body regardless
	large := strings.Repeat("x", 600<<10)
	running := r.begin(t.Context(), hold, large)
	<-r.held
	for _, got := range []reply{
		r.postFrom(strings.NewReader(large[:500<<10]), "/test.Lab/Echo", "Expect", "100-continue"),
		r.post("/test.Lab/Echo", zipped(large), "Content-Encoding", "gzip"),
	} {
		r.refused(got, http.StatusTooManyRequests, "budget")
		assert.Equal(t, "1", got.Header.Get("Retry-After"))
	}
	assert.Equal(t, `"hi"`, r.post("/test.Lab/Echo", `"hi"`).body)
	close(r.release)
	require.NoError(t, <-running)
	r.holdsNothing()
}

func TestACallerThatStallsOnALargeBodyLosesItsBudget(t *testing.T) {
	r := newRig(t, conn.ServerConfig{PeerTimeout: 50 * time.Millisecond})
	socket, err := net.Dial("tcp", r.http.Listener.Addr().String())
	require.NoError(t, err)
	defer socket.Close()
	fmt.Fprint(socket, "POST /Shop/sayHello HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: 1000000\r\n\r\n\"")
	answer, _ := io.ReadAll(socket)
	assert.Contains(t, string(answer), "took too long to arrive")
	r.holdsNothing()

	grow := dispatch.NewMethod[*text, *text](dispatch.Protocol{Name: "Big", Codec: lab.Codec}, "Grow")
	r.add(dispatch.Spec{}, grow.Handle(func(context.Context, *text) (*text, error) { return &text{Value: strings.Repeat("x", 6<<20)}, nil }))
	unread, err := r.h2.Post(r.http.URL+"/Big/Grow", "application/grpc", strings.NewReader(envelopes("")))
	if err == nil { // else a slow machine has run out of time before the headers
		defer unread.Body.Close()
	}
	r.holdsNothing()
}

func TestAQuietCallerGoesAheadOfAnothersQueue(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	work := dispatch.NewMethod[*text, *text](dispatch.Protocol{Name: "Slow", Codec: lab.Codec}, "Work")
	started := make(chan string)
	service := r.add(dispatch.Spec{Handlers: 1}, work.Handle(func(_ context.Context, m *text) (*text, error) {
		started <- m.GetValue()
		<-r.release
		time.Sleep(time.Millisecond)
		return m, nil
	}))
	const flood = 20
	var calls []<-chan error
	for range flood {
		calls = append(calls, r.begin(t.Context(), work, "flood"))
	}
	<-started
	r.until(func(s conn.Stats) bool { return s.Requests == flood })
	quiet := make(chan reply, 1)
	go func() { quiet <- r.post("/Slow/Work", `"quiet"`) }()
	r.until(func(s conn.Stats) bool { return s.Requests == flood+1 })
	_, err := service.Stats(t.Context()) // it now has them all
	require.NoError(t, err)

	close(r.release)
	var served []string
	for range flood {
		served = append(served, <-started)
	}
	assert.Contains(t, served[:flood/2], "quiet")
	assert.Equal(t, http.StatusOK, (<-quiet).StatusCode)
	for _, done := range calls {
		require.NoError(t, <-done)
	}
	r.holdsNothing()
}
