package zookeeper_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

const roundTrip = 50 * time.Millisecond

// crowd is the nodes of a distant server: so many names, with so many providers each.
type crowd struct{ names, providers int }

func appendText(b []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(text))), text...)
}

// answer returns the body of the reply to a request.
func (c crowd) answer(request []byte) []byte {
	const getData, sync, getChildren, statSize = 4, 9, 12, 68
	var body []byte
	switch path := string(request[min(12, len(request)):]); binary.BigEndian.Uint32(request[4:]) {
	case getData:
		var name, port int
		_, _ = fmt.Sscanf(path, "/registry/name%d/provider%d", &name, &port) // a failure gives no provider
		body = appendText(nil, fmt.Sprintf("stagecoach://a:%d/name%d", port, name))
	case sync:
		return appendText(nil, "")
	case getChildren:
		prefix, count := "name", c.names
		if strings.HasPrefix(path, "/registry/") {
			prefix, count = "provider", c.providers
		}
		body = binary.BigEndian.AppendUint32(nil, uint32(count))
		for i := range count {
			body = appendText(body, fmt.Sprint(prefix, i+1))
		}
	}
	return append(body, make([]byte, statSize)...)
}

func (c crowd) serve(socket net.Conn) {
	type reply struct {
		id, body []byte
		due      time.Time
	}
	replies := make(chan reply, 10_000)
	defer close(replies)
	go func() {
		for r := range replies {
			time.Sleep(time.Until(r.due))
			writeFields(socket, int32(16+len(r.body)), r.id, int64(1), int32(0), r.body)
		}
	}()
	if _, err := readFrame(socket); err != nil {
		return
	}
	shakeHands(socket, 5000)
	for request, err := readFrame(socket); err == nil; request, err = readFrame(socket) {
		replies <- reply{request[:4], c.answer(request), time.Now().Add(roundTrip)}
	}
}

// read runs f on fake time, and checks that it takes few round trips.
func (c crowd) read(t *testing.T, f func(*testing.T, registry.Registry)) {
	synctest.Test(t, func(t *testing.T) {
		sys, start := actortest.NewSystem(t), time.Now()
		f(t, must(zookeeper.Config{Dialer: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go c.serve(far)
			return near, nil
		}}.Open(sys, "zk://zk.test")))
		assert.Less(t, time.Since(start), 200*roundTrip)
		require.NoError(t, sys.Stop(t.Context()))
		time.Sleep(time.Second) // for the replies that are under way
	})
}

func TestAThousandNodesTakeFewRoundTrips(t *testing.T) {
	for _, c := range []crowd{{names: 1, providers: 1000}, {names: 1000, providers: 1}, {names: 40, providers: 40}} {
		c.read(t, func(t *testing.T, reg registry.Registry) {
			all, err := reg.List(t.Context())
			require.NoError(t, err)
			require.Len(t, all, c.names)
			for _, addresses := range all {
				require.Len(t, addresses, c.providers)
			}
		})
	}
	crowd{names: 1, providers: 1000}.read(t, func(t *testing.T, reg registry.Registry) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var first registry.Change
		require.ErrorIs(t, reg.Follow(ctx, "name1", func(c registry.Change) { first = c; cancel() }), context.Canceled)
		assert.Len(t, first.Added, 1000)
	})
}
