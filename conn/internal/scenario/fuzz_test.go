package scenario

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
)

var kitRelay = dispatch.NewDuplex[[]byte, []byte](dispatch.Protocol{Name: "Relay"}, "relay")

func kitSeed(f *testing.F, frames ...codec.Frame) {
	f.Add(append(codec.AppendHello(nil, codec.Hello{Client: "c", Calls: 4}), kitFrames(frames...)...))
}

// feed writes data and discards the answers, as a peer that then goes quiet.
func (p *kitPeer) feed(data []byte) {
	go func() { _, _ = io.Copy(io.Discard, p) }()
	_, _ = p.Write(data) // the other side may have closed already
}

// Whatever a client sends, the server frees all that it held, and serves the next.
func FuzzServerConnection(f *testing.F) {
	chunked := kitCall(1, "ab")
	chunked.Rest, chunked.Timeout, chunked.Headers = 2, time.Second, map[string]string{"a": "b"}
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	kitSeed(f, kitCall(1, "a"), kitCall(1, "b"), codec.Frame{Kind: codec.Cancel, ID: 1}, codec.Frame{Kind: codec.Ping})
	kitSeed(f, chunked, codec.Frame{Kind: codec.GoAway}, codec.Frame{Kind: codec.Chunk, ID: 1, Body: []byte("cd")})
	kitSeed(f, codec.Frame{Kind: codec.Send, Flags: codec.Confirm, ID: 1, Route: kitRoute(kitEcho), Rest: 1 << 19})
	kitSeed(f, codec.Frame{Kind: codec.Open, ID: 1, Route: kitRoute(kitRelay)}, codec.Frame{Kind: codec.Item, ID: 1, Body: []byte("a")},
		codec.Frame{Kind: codec.Credit, ID: 1, Count: 1, Bytes: 1}, codec.Frame{Kind: codec.Item, Flags: codec.End, ID: 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		kitBubble(t, func(k *kit) {
			k.services = nil // they trust their requests
			k.pool(dispatch.Spec{Name: "fuzzed"},
				kitEcho.Handle(func(_ context.Context, b []byte) ([]byte, error) { return b, nil }),
				kitRelay.Handle(func(ctx context.Context, in *dispatch.Receiver[[]byte], out *dispatch.Sender[[]byte]) (err error) {
					for b := []byte(nil); err == nil; {
						b, err = in.Recv(ctx)
						if err == nil {
							err = out.Send(ctx, b)
						}
					}
					return err
				}))
			server := k.serve(conn.ServerConfig{Budget: 1 << 20, MaxConnections: 1, Idle: time.Second})
			k.connect().feed(data)
			time.Sleep(20 * time.Second)
			stats := k.stats(server)
			require.Empty(k, stats.Connections)
			require.Zero(k, stats.BudgetUsed)
			k.works(k.client(conn.ClientConfig{}), 1)
		})
	})
}

// Whatever a server sends, every request ends, and the client reaches the next server.
func FuzzClientConnection(f *testing.F) {
	fault := bridge.ToFault(dispatch.Errorf(dispatch.Overloaded, dispatch.NotRun, "busy"))
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
	f.Add(codec.AppendHello(nil, codec.Hello{Fault: fault}))
	for id := range uint64(4) {
		kitSeed(f, codec.Frame{Kind: codec.Reply, ID: id, Rest: 1}, codec.Frame{Kind: codec.Chunk, ID: id, Body: []byte("a")},
			codec.Frame{Kind: codec.Credit, Route: kitRoute(kitLog), Count: 1}, codec.Frame{Kind: codec.GoAway})
		kitSeed(f, codec.Frame{Kind: codec.Item, ID: id}, codec.Frame{Kind: codec.Reply, ID: id, Fault: fault},
			codec.Frame{Kind: codec.Ping}, codec.Frame{Kind: codec.GoAway, Flags: codec.End, ID: id})
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		kitBubble(t, func(k *kit) {
			listener := k.network.Listen(kitAddress)
			client, ended := k.client(conn.ClientConfig{MaxFrame: 1 << 20, Idle: time.Second}), make(chan struct{}, 3)
			ctx := k.within(time.Hour)
			for _, request := range []func(){
				func() { _, _ = kitEcho.Call(ctx, client, nil) },
				func() { _, _ = kitLog.Send(ctx, client, kitEntry(0, 0)), kitLog.Send(ctx, client, kitEntry(1, 0)) },
				func() {
					_, in, err := kitRelay.Open(ctx, client)
					for err == nil {
						_, err = in.Recv(ctx)
					}
				},
			} {
				go func() { request(); ended <- struct{}{} }()
				synctest.Wait()
			}
			p := k.peer(listener.Accept())
			k.serveOn(listener, conn.ServerConfig{})
			p.feed(data[:min(len(data), 20)]) // about a hello, so that the requests go out before the rest
			synctest.Wait()
			_, _ = p.Write(data[min(len(data), 20):])
			time.Sleep(time.Minute)
			require.Len(k, ended, 3)
			k.works(client, 1)
		})
	})
}
