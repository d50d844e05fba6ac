package docs_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/conn/inspect/page"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/dispatch/otel"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

// These are the manual's samples that span packages. One that needs a fixed port, a
// certificate or another program has no output, so it is compiled and not run.

var (
	ctx = context.Background()

	Hello    = dispatch.Protocol{Name: "HelloService", Version: 1}
	SayHello = dispatch.NewMethod[string, string](Hello, "sayHello", dispatch.Idempotent)
	Counter  = dispatch.Protocol{Name: "Counter", Version: 1}
	Incr     = dispatch.NewMethod[int, int](Counter, "incr")
)

// These stand for generated messages.
type (
	ListRequest  = wrapperspb.StringValue
	ListResponse = wrapperspb.BytesValue
	GetRequest   = wrapperspb.StringValue
	GetResponse  = wrapperspb.BytesValue
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func greet(_ context.Context, name string) (string, error) { return "Hello " + name, nil }

func start() (sys *actor.System, hello *dispatch.Service, stop func()) {
	sys = actor.NewSystem(actor.Config{})
	hello, err := dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(greet))
	check(err)
	return sys, hello, func() { check(sys.Shutdown(ctx)) }
}

func connect(sys *actor.System, cfg conn.ServerConfig, service *dispatch.Service) *conn.Client {
	server, err := conn.Listen(sys, "127.0.0.1:0", cfg, service)
	check(err)
	client, err := conn.Dial(sys, server.Addr().String(), conn.ClientConfig{})
	check(err)
	return client
}

func TestACallSucceedsOnceTheNetworkHeals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := conntest.NewNetwork(t)
		sys := actortest.NewSystem(t)
		hello, err := dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(greet))
		require.NoError(t, err)
		_, err = conn.Serve(sys, network.Listen("hello:1099"), conn.ServerConfig{}, hello)
		require.NoError(t, err)
		client, err := conn.Dial(sys, "hello:1099", conn.ClientConfig{Dialer: network.Dial})
		require.NoError(t, err)

		network.Cut() // connections break, and dials fail
		_, err = SayHello.Call(t.Context(), client, "Jack")
		require.ErrorIs(t, err, dispatch.Unavailable)

		network.Heal()
		_, err = SayHello.Call(t.Context(), client, "Jack")
		require.NoError(t, err)
	})
}

func TestAProbeGivesWhatItWasSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		probe := actortest.NewProbe[string](t, actortest.NewSystem(t))
		require.NoError(t, probe.Send(t.Context(), "Hello Jack"))
		require.Equal(t, "Hello Jack", probe.Expect())
		probe.ExpectNone(time.Minute)
	})
}

func Example_overload() {
	sys, _, stop := start()
	defer stop()
	hello, err := dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(greet))
	check(err)
	peer := connect(sys, conn.ServerConfig{}, hello)

	greeting, err := SayHello.Call(ctx, peer, "Jack")
	if errors.Is(err, dispatch.Overloaded) && dispatch.OutcomeOf(err) == dispatch.NotRun {
		refusal, _ := errors.AsType[*dispatch.Error](err)
		fmt.Println("try again in", refusal.RetryAfter)
	}
	fmt.Println(greeting)
	// Output: Hello Jack
}

var Status = dispatch.NewMethod[string, string](Hello, "status", dispatch.Priority)

func Example_lanes() {
	sys, _, stop := start()
	defer stop()
	service, err := dispatch.Pool(sys, dispatch.Spec{}, Status.Handle(
		func(ctx context.Context, _ string) (string, error) { return dispatch.InfoOf(ctx).Lane.String(), nil }))
	check(err)

	var cfg conn.ServerConfig
	cfg.Lane = func(info dispatch.Info) dispatch.Lane {
		if info.Peer.Identity == "admin" {
			return info.Lane
		}
		return info.Method.Lane
	}
	fmt.Println(Status.Call(dispatch.WithLane(ctx, dispatch.Replication), connect(sys, cfg, service), ""))
	// Output: priority <nil>
}

func Example_tls() {
	sys, service, stop := start()
	defer stop()
	var serverCert, clientCert tls.Certificate
	var authority *x509.CertPool

	_, err := conn.Listen(sys, ":1099", conn.ServerConfig{TLS: &tls.Config{
		Certificates: []tls.Certificate{serverCert},
		ClientAuth:   tls.RequireAndVerifyClientCert, // these two make it mutual
		ClientCAs:    authority,
	}}, service)
	check(err)

	peer, err := conn.Dial(sys, "db.example.com:1099", conn.ClientConfig{TLS: &tls.Config{
		RootCAs:      authority,
		Certificates: []tls.Certificate{clientCert},
	}})
	check(err)
	fmt.Println(SayHello.Call(ctx, peer, "Jack"))
}

func Example_hooks() {
	sys, service, stop := start()
	defer stop()
	var serverTLS *tls.Config
	var accounts interface {
		Verify(ctx context.Context, token string) (identity string, err error)
	}

	cfg := conn.ServerConfig{
		TLS: serverTLS,
		Authenticate: func(ctx context.Context, peer dispatch.Peer, token string) (string, error) {
			return accounts.Verify(ctx, token) // or peer.Identity, to keep the certificate's
		},
		Authorize: func(info dispatch.Info) error {
			if info.Method.Name == "drop" && info.Peer.Identity != "admin" {
				return errors.New("only admin may drop a table")
			}
			return nil
		},
	}
	_, err := conn.Listen(sys, ":1099", cfg, service)
	check(err)
}

func Example_registry() {
	sys, hello, stop := start()
	defer stop()

	// Any program can host the registry.
	names, err := registry.Host(sys, registry.HostConfig{})
	check(err)
	_, err = conn.Listen(sys, "127.0.0.1:1099", conn.ServerConfig{}, names)
	check(err)

	// A provider.
	reg, err := registry.Open(sys, "stagecoach://localhost", conn.ClientConfig{})
	check(err)
	srv, err := conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, hello)
	check(err)
	_, err = registry.Bind(ctx, sys, reg, "HelloService", srv.Addr().String())
	check(err)

	// A consumer.
	proxy, err := registry.Lookup(sys, "stagecoach://localhost/HelloService", registry.Config{})
	check(err)
	fmt.Println(SayHello.Call(ctx, proxy, "Jack"))
}

func Example_zookeeper() {
	sys, _, stop := start()
	defer stop()
	const url = "zk://h1:2181,h2:2181/registry"

	reg, err := registry.Open(sys, url, conn.ClientConfig{}, zookeeper.Config{})
	check(err)
	fmt.Println(reg.List(ctx))
}

func Example_election() {
	sys, _, stop := start()
	defer stop()
	address, serverConfig := ":7000", conn.ServerConfig{Plaintext: true}
	var store interface {
		Add(ctx context.Context, token int64, by int) (int, error)
		Fence(ctx context.Context, token int64) error
	}

	election, err := zookeeper.Elect(sys, "zk://h1,h2,h3/registry/Counter", zookeeper.Config{})
	check(err)
	counter, err := dispatch.Pool(sys, dispatch.Spec{Interceptors: []dispatch.Interceptor{election.Guard}},
		Incr.Handle(func(ctx context.Context, by int) (int, error) {
			return store.Add(ctx, zookeeper.Token(ctx), by)
		}))
	check(err)
	srv, err := conn.Listen(sys, address, serverConfig, counter)
	check(err)
	err = election.Stand(ctx, srv.Addr().String(), func(ctx context.Context, token int64) error {
		return store.Fence(ctx, token) // before the first call of each term
	})
	check(err)
}

func Example_snapshot() {
	sys, hello, stop := start()
	defer stop()
	client := connect(sys, conn.ServerConfig{}, hello)

	near, err := inspect.Take(ctx, sys, inspect.Query{}) // in process
	check(err)
	far, err := inspect.Look.Call(ctx, client, inspect.Query{}) // of the system that a server is in
	check(err)
	fmt.Println(len(near.Servers), len(far.Servers))
	// Output: 1 1
}

func Example_page() {
	sys, _, stop := start()
	defer stop()
	http.Handle("/debug/stagecoach/", page.Handler(sys, page.Config{}))
	check(http.ListenAndServe("localhost:6060", nil))
}

func Example_telemetry() {
	sys, _, stop := start()
	defer stop()

	telemetry, err := otel.New(otel.Config{}) // the global providers, and W3C Trace Context
	check(err)

	spec := dispatch.Spec{Interceptors: []dispatch.Interceptor{telemetry.Intercept}}
	service, err := dispatch.Pool(sys, spec, SayHello.Handle(greet))
	check(err)
	_, err = telemetry.Watch("hello", service)
	check(err)
	client := connect(sys, conn.ServerConfig{}, service)

	fmt.Println(SayHello.Call(ctx, telemetry.Target(client), "Jack"))
	// Output: Hello Jack <nil>
}

func Example_hadoop() {
	sys, service, stop := start()
	defer stop()
	req := new(ListRequest)

	// One port, three formats, told apart by a connection's first bytes.
	_, err := conn.Listen(sys, "127.0.0.1:9000", conn.ServerConfig{
		Wires: []conn.Wire{conn.Native, hadoop.Wire{}, hbase.Wire{}},
	}, service)
	check(err)

	// A NameNode is a target like any other.
	var (
		nameNode   = dispatch.Protocol{Name: "org.apache.hadoop.hdfs.protocol.ClientProtocol", Version: 1, Codec: protobuf.Codec}
		getListing = dispatch.NewMethod[*ListRequest, *ListResponse](nameNode, "getListing", dispatch.Idempotent)
	)
	hdfs, err := conn.Dial(sys, "127.0.0.1:8020", conn.ClientConfig{Wire: hadoop.Wire{User: "alice"}})
	check(err)
	fmt.Println(getListing.Call(ctx, hdfs, req))

	active, err := registry.LookupIn(sys, registry.Fixed("nn1:8020", "nn2:8020"), "hdfs",
		registry.Config{Client: conn.ClientConfig{Wire: hadoop.Wire{}, Plaintext: true}})
	check(err)
	fmt.Println(getListing.Call(ctx, active, req))
}

func Example_writable() {
	protocol := dispatch.Protocol{Name: "Calculator", Version: 1, Codec: writable.Codec}
	type Terms struct {
		A int32
		B int64
	}
	var Add = dispatch.NewMethod[Terms, int32](protocol, "add") // int add(int a, long b)
	fmt.Println(Add.Signature())
	// Output: Calculator.add
}

func Example_exceptions() {
	const ErrNotFound = dispatch.Kind("java.io.FileNotFoundException")

	sys, _, stop := start()
	defer stop()
	service, err := dispatch.Pool(sys, dispatch.Spec{}, SayHello.Handle(func(_ context.Context, path string) (string, error) {
		return "", fmt.Errorf("%w: %s", ErrNotFound, path) // in a handler
	}))
	check(err)
	_, err = SayHello.Call(ctx, service, "/user")
	missing := errors.Is(err, ErrNotFound) // in a caller
	fmt.Println(missing)
	// Output: true
}

func Example_hbase() {
	sys, _, stop := start()
	defer stop()
	peer, err := conn.Dial(sys, "127.0.0.1:16020", conn.ClientConfig{Wire: hbase.Wire{Service: "ClientService"}})
	check(err)
	req := new(GetRequest)

	var (
		client = dispatch.Protocol{Name: "ClientService", Codec: hbase.Codec}
		get    = dispatch.NewMethod[*GetRequest, hbase.Cells[*GetResponse]](client, "Get")
	)
	res, err := get.Call(ctx, peer, req) // res.Message and res.Block
	check(err)
	fmt.Println(res.Message, len(res.Block))
}
