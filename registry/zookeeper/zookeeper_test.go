package zookeeper_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/zktest"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

const (
	// timeout is that of a session whose end a test waits for.
	timeout = 2 * time.Second
	// longTimeout is that of the others, which a busy machine must not end.
	longTimeout = time.Minute
)

var (
	brief   = zookeeper.Config{SessionTimeout: timeout}
	lasting = zookeeper.Config{SessionTimeout: longTimeout}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// fixture is one test, with a root of its own on real servers.
type fixture struct {
	*testing.T
	sys       *actor.System
	servers   []*zktest.Server
	url, root string
}

func newFixture(t *testing.T, servers []*zktest.Server) *fixture {
	var hosts []string
	for _, s := range servers {
		hosts = append(hosts, s.Address)
	}
	root := "/" + strings.ReplaceAll(t.Name(), "/", "-")
	return &fixture{t, actortest.NewSystem(t), servers, "zk://" + strings.Join(hosts, ",") + root, root}
}

func (t *fixture) open(cfg zookeeper.Config) registry.Registry {
	cfg.SessionTimeout = cmp.Or(cfg.SessionTimeout, longTimeout)
	return must(registry.Open(t.sys, t.url, conn.ClientConfig{}, cfg))
}

func (t *fixture) bind(reg registry.Registry, address string) *registry.Binding {
	return must(registry.Bind(t.Context(), t.sys, reg, "Hello", address))
}

type quiet struct{}

func (quiet) Printf(string, ...any) {}

// raw is a view of the nodes that does not go through the package under test.
func (t *fixture) raw() *zk.Conn {
	c, _, err := zk.Connect([]string{t.servers[0].Address}, longTimeout, zk.WithLogger(quiet{}))
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func (t *fixture) eventually(check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 40*time.Second, 20*time.Millisecond)
}

func (t *fixture) expectListed(reg registry.Registry, addresses ...string) {
	t.Helper()
	t.eventually(func(c *assert.CollectT) {
		all, err := reg.List(t.Context())
		assert.NoError(c, err)
		assert.Equal(c, addresses, all["Hello"])
	})
}

// watch returns a function that waits until a watch has told of just these providers.
func (t *fixture) watch(reg registry.Registry) (expect func(addresses ...string)) {
	var present sync.Map
	must(registry.Watch(t.sys, reg, "Hello", func(_ context.Context, c registry.Change, _ error) {
		for _, address := range c.Added {
			present.Store(address, true)
		}
		for _, address := range c.Removed {
			present.Delete(address)
		}
	}))
	return func(addresses ...string) {
		t.Helper()
		t.eventually(func(c *assert.CollectT) {
			var got []string
			for address := range present.Range {
				got = append(got, address.(string))
			}
			slices.Sort(got)
			// Equal would work out a diff of a thousand lines at each try, on a processor that the watch needs.
			assert.True(c, slices.Equal(slices.Sorted(slices.Values(addresses)), got), "got %v, want %v", got, addresses)
		})
	}
}

// link is one client's way to ZooKeeper. While it is cut, bytes vanish both ways.
type link struct {
	cut      atomic.Bool
	requests atomic.Int64
	// grant, if it is set, is the session time-out that the server hears, whatever the client asks for.
	grant time.Duration
	// afterWrite may break the connection once a request has gone out.
	afterWrite func(request []byte) (loseReply bool)
}

func (l *link) config(session time.Duration) zookeeper.Config {
	return zookeeper.Config{SessionTimeout: session, Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &linkConn{Conn: c, link: l}, nil
	}}
}

type linkConn struct {
	net.Conn
	link          *link
	broken, loses atomic.Bool
	greeted       bool
}

func (c *linkConn) dead() bool {
	c.broken.CompareAndSwap(false, c.link.cut.Load())
	return c.broken.Load()
}

func (c *linkConn) Write(p []byte) (int, error) {
	if c.dead() {
		return len(p), nil
	}
	if !c.greeted && c.link.grant > 0 {
		p = slices.Clone(p)
		binary.BigEndian.PutUint32(p[16:], uint32(c.link.grant.Milliseconds()))
	}
	c.greeted = true
	c.link.requests.Add(1)
	if c.link.afterWrite != nil && c.link.afterWrite(p) {
		c.loses.Store(true)
	}
	return c.Conn.Write(p)
}

func (c *linkConn) Read(p []byte) (int, error) {
	for {
		switch n, err := c.Conn.Read(p); {
		case c.loses.Load():
			return 0, errors.New("the reply was lost")
		case err != nil || !c.dead():
			return n, err
		}
	}
}

// singleServerTests are the tests that share one server.
var singleServerTests = map[string]func(*fixture){
	"UnbindNamesANodeThatItCannotRemove": func(t *fixture) {
		reg, raw := t.open(lasting), t.raw()
		t.bind(reg, "a:1")
		for _, node := range []string{"/Hello/provider-by-hand", "/Hello/provider-by-hand/note"} {
			must(raw.Create(t.root+node, nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll)))
		}
		err := reg.Unbind(t.Context(), "Hello")
		assert.ErrorIs(t, err, zk.ErrNotEmpty)
		assert.ErrorContains(t, err, "/Hello/provider-by-hand")
		assert.Equal(t, dispatch.Failed, dispatch.OutcomeOf(err))
	},
	"ProviderIsAnEphemeralSequentialNodeThatHoldsItsURL": func(t *fixture) {
		t.bind(t.open(lasting), "a:1")
		raw := t.raw()
		children, _, err := raw.Children(t.root + "/Hello")
		require.NoError(t, err)
		require.Len(t, children, 1)
		assert.Regexp(t, `^provider-\w+-\d{10}$`, children[0])
		data, stat, err := raw.Get(t.root + "/Hello/" + children[0])
		require.NoError(t, err)
		assert.Equal(t, "stagecoach://a:1/Hello", string(data))
		assert.NotZero(t, stat.EphemeralOwner)
	},
	"AddressKeepsItsZone": func(t *fixture) {
		reg := t.open(lasting)
		t.bind(reg, "[fe80::1%eth0]:1")
		t.expectListed(reg, "[fe80::1%eth0]:1")
	},
	"ForeignNodesCountIfWellFormed": func(t *fixture) {
		reg := t.open(lasting)
		t.bind(reg, "a:1")
		raw := t.raw()
		for _, data := range []string{"stagecoach://b:1/Hello", "", "\xff", "rmi://c:1/Hello", "stagecoach://0.0.0.0:1/Hello"} {
			must(raw.Create(t.root+"/Hello/provider", []byte(data), zk.FlagEphemeralSequential, zk.WorldACL(zk.PermAll)))
		}
		t.watch(reg)("a:1", "b:1")
	},
	"LostReplyToACreateLeavesNoOrphan": func(t *fixture) {
		t.bind(t.open(lasting), "a:1")
		var lost atomic.Bool
		l := link{afterWrite: func(request []byte) bool {
			return bytes.Contains(request, []byte("stagecoach://b:1")) && lost.CompareAndSwap(false, true)
		}}
		t.bind(t.open(l.config(longTimeout)), "b:1")
		children, stat, err := t.raw().Children(t.root + "/Hello")
		require.NoError(t, err)
		assert.Len(t, children, 2)
		assert.EqualValues(t, 4, stat.Cversion, "three nodes were created, and one removed")
	},
	"BindingsAndWatchesReturnAfterTheSessionExpires": func(t *fixture) {
		var l link
		cutOff, other := t.open(l.config(timeout)), t.open(lasting)
		t.bind(cutOff, "a:1")
		t.bind(other, "b:1")
		expect := t.watch(cutOff)
		expect("a:1", "b:1")

		l.cut.Store(true)
		t.expectListed(other, "b:1")
		c := t.bind(other, "c:1")
		expect("a:1", "b:1")

		l.cut.Store(false)
		t.expectListed(other, "a:1", "b:1", "c:1")
		expect("a:1", "b:1", "c:1")
		require.NoError(t, c.Stop(t.Context()))
		expect("a:1", "b:1")
	},
	"RequestThatWaitsOutAReconnectHidesNoChange": func(t *fixture) {
		const setWatches = 101
		var breaking, broken atomic.Bool
		resumed := make(chan []byte, 1000) // the requests since the break
		l := &link{afterWrite: func(request []byte) bool {
			if broken.Load() {
				resumed <- slices.Clone(request)
			}
			if binary.BigEndian.Uint32(request[8:]) == setWatches {
				assert.Zero(t, binary.BigEndian.Uint64(request[12:]), "the watches are restored as of the beginning")
			}
			return breaking.Load() && broken.CompareAndSwap(false, true)
		}}
		cfg := l.config(longTimeout)
		dial, redialled, proceed := cfg.Dialer, make(chan struct{}, 100), make(chan struct{})
		cfg.User, cfg.Password, cfg.ACL = "ada", "secret", zk.WorldACL(zk.PermAll)
		cfg.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
			if broken.Load() {
				redialled <- struct{}{}
				<-proceed
			}
			return dial(ctx, network, address)
		}
		reg, other := must(registry.Open(t.sys, t.url, conn.ClientConfig{}, cfg)), t.open(lasting)
		expect := t.watch(reg)
		t.bind(other, "a:1")
		expect("a:1")

		breaking.Store(true)
		listed := make(chan error)
		go func() { _, err := reg.List(t.Context()); listed <- err }()
		<-redialled
		t.bind(other, "b:1")
		time.Sleep(300 * time.Millisecond) // until List has asked again
		chans.Drain(resumed)
		close(proceed)
		require.NoError(t, <-listed)
		expect("a:1", "b:1")
		handshake := <-resumed
		assert.NotZero(t, binary.BigEndian.Uint64(handshake[8:]), "it names the latest transaction, so that a server that is behind refuses")
	},
	"FailedWriteDoesNotWedgeTheSession": func(t *fixture) {
		var logins atomic.Int64
		sockets := make(chan net.Conn, 100)
		cfg := zookeeper.Config{User: "ada", Password: "secret", Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			c, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			sockets <- c
			return &linkConn{Conn: c, link: &link{afterWrite: func(request []byte) bool {
				if bytes.Contains(request, []byte("ada:secret")) && logins.Add(1) == 2 {
					c.Close()
				}
				return false
			}}}, nil
		}}
		reg := t.open(cfg)
		t.bind(reg, "a:1")
		(<-sockets).Close()
		t.expectListed(reg, "a:1")
		assert.Greater(t, logins.Load(), int64(2))
	},
	"ServerNamesAreResolvedAtEachDial": func(t *fixture) {
		var moved atomic.Bool
		var l link
		t.url = "zk://moving.test,gone.test" + t.root
		reg := t.open(zookeeper.Config{SessionTimeout: timeout, Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			switch {
			case address != "moving.test:2181":
				return nil, errors.New("no such host")
			case moved.Load():
				return new(net.Dialer).DialContext(ctx, network, t.servers[0].Address)
			}
			return l.config(timeout).Dialer(ctx, network, t.servers[0].Address)
		}})
		t.bind(reg, "a:1")
		moved.Store(true)
		l.cut.Store(true)
		t.bind(reg, "b:1")
		t.expectListed(reg, "a:1", "b:1")
	},
	"OnlyTheUserChangesItsNames": func(t *fixture) {
		owner := t.open(zookeeper.Config{User: "me", Password: "secret"})
		t.bind(owner, "a:1")
		for _, cfg := range []zookeeper.Config{{}, {User: "me", Password: "guess"}} {
			stranger := t.open(cfg)
			_, err := registry.Bind(t.Context(), t.sys, stranger, "Hello", "b:1")
			assert.ErrorIs(t, err, dispatch.Denied)
			assert.ErrorIs(t, stranger.Unbind(t.Context(), "Hello"), dispatch.Denied)
			t.expectListed(stranger, "a:1")
		}
	},
	"ACLCanHideNames": func(t *fixture) {
		t.bind(t.open(zookeeper.Config{User: "me", Password: "secret", ACL: zk.AuthACL(zk.PermAll)}), "a:1")
		_, err := increment.Call(t.Context(), must(registry.Lookup(t.sys, t.url+"/Hello", registry.Config{}, zookeeper.Config{})), 1)
		assert.ErrorIs(t, err, dispatch.Denied)
		assert.ErrorContains(t, err, "check Config.User")
	},
	"HiddenNameHidesNoOther": func(t *fixture) {
		reg := t.open(lasting)
		t.bind(reg, "a:1")
		hider := t.open(zookeeper.Config{User: "me", Password: "secret", ACL: zk.AuthACL(zk.PermAll)})
		must(registry.Bind(t.Context(), t.sys, hider, "Hidden", "b:1"))
		all, err := reg.List(t.Context())
		require.NoError(t, err)
		assert.Equal(t, map[string][]string{"Hello": {"a:1"}}, all)
	},
	"ChangeAmongAThousandProvidersReadsOneNode": func(t *fixture) {
		reg, raw := t.open(lasting), t.raw()
		t.bind(reg, "a:1")
		all := []string{"a:1"}
		var creates []any
		for port := range 999 {
			all = append(all, "b:"+strconv.Itoa(port+1))
			creates = append(creates, &zk.CreateRequest{
				Path: t.root + "/Hello/provider", Data: fmt.Append(nil, "stagecoach://", all[len(all)-1], "/Hello"),
				Acl: zk.WorldACL(zk.PermAll), Flags: zk.FlagEphemeralSequential,
			})
		}
		for batch := range slices.Chunk(creates, 25) {
			_, err := raw.Multi(batch...)
			require.NoError(t, err)
		}
		var l link
		expect := t.watch(t.open(l.config(longTimeout)))
		expect(all...)
		assert.Greater(t, l.requests.Swap(0), int64(1000))
		t.bind(reg, "c:1")
		expect(append(all, "c:1")...)
		assert.Less(t, l.requests.Load(), int64(20), "the children, one node, and some pings")
	},
}

func TestOneServer(t *testing.T) {
	t.Parallel()
	servers := zktest.Start(t, 1, fmt.Sprint("maxSessionTimeout=", longTimeout.Milliseconds()))
	var wg sync.WaitGroup // these mostly wait, so they need no place among the parallel tests
	for name, test := range singleServerTests {
		wg.Go(func() { t.Run(name, func(t *testing.T) { test(newFixture(t, servers)) }) })
	}
	wg.Wait()
}

func TestBindingsReturnToAServerThatLostItsData(t *testing.T) {
	t.Parallel()
	tr := newFixture(t, zktest.Start(t, 1))
	reg := tr.open(brief)
	for range 20 { // the new server will be behind what this client has seen, and refuse it
		require.NoError(t, tr.bind(reg, "b:1").Stop(t.Context()))
	}
	tr.bind(reg, "a:1")
	tr.servers[0].RestartEmpty(t)
	tr.expectListed(tr.open(brief), "a:1")
}

func TestAbsentEnsembleIsNamedAndHoldsUpNoStop(t *testing.T) {
	sys := actortest.NewSystem(t)
	reg := must(zookeeper.Config{Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}}.Open(sys, "zk://absent.test"))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := reg.List(ctx)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "ZooKeeper at absent.test:2181")
	assert.NoError(t, sys.Stop(t.Context()))
}
