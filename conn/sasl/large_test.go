package sasl_test

import (
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/internal/javarpc"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Java sends a message as one token, however large. Our client never does, so these
// tests write to the socket past it.

const large = 1 << 20

// opened returns the socket of a wrapped connection that has been idle for that long.
func (r *rig) opened(idle time.Duration) (socket net.Conn) {
	r.socket = func(c net.Conn) net.Conn {
		socket = c
		return c
	}
	_, err := r.say(r.t.Context(), r.dialAsAlice(sasl.Integrity), "hello")
	require.NoError(r.t, err)
	time.Sleep(idle)
	return socket
}

// beginToken starts one that is never finished.
func (r *rig) beginToken(socket net.Conn) {
	frame, start := javarpc.Begin(nil)
	_, err := socket.Write(append(javarpc.End(frame, start, make([]byte, large)), 0))
	require.NoError(r.t, err)
	synctest.Wait()
}

func (r *rig) holds() (mebibytes, connections int) {
	synctest.Wait()
	stats, err := r.server.Stats(r.t.Context())
	require.NoError(r.t, err)
	return stats.BudgetUsed / large, len(stats.Connections)
}

func TestALargeTokenHoldsTheBudgetOnlyWhileItGrows(t *testing.T) {
	onBothWires(t, func(t *testing.T, r *rig) {
		for _, idle := range []time.Duration{0, 7 * time.Second} {
			r.serve(sasl.Config{Password: passwords, Protection: all}, conn.ServerConfig{Budget: 8 * large})
			socket := r.opened(idle)
			r.beginToken(socket)
			for range 30 {
				held, _ := r.holds()
				require.Equal(t, 1, held)
				_, err := socket.Write(make([]byte, 2000))
				require.NoError(t, err)
				time.Sleep(time.Second)
			}
			time.Sleep(10 * time.Second)
			held, connections := r.holds()
			assert.Zero(t, held)
			assert.Zero(t, connections)
		}
	})
}

func TestLargeTokensWaitForTheBudget(t *testing.T) {
	onBothWires(t, func(t *testing.T, r *rig) {
		const peers, budget = 12, 4
		r.serve(sasl.Config{Password: passwords, Protection: all}, conn.ServerConfig{Budget: budget * large})
		for range peers {
			r.beginToken(r.opened(0))
		}
		held, connections := r.holds()
		assert.Equal(t, peers, connections)
		assert.Positive(t, held)
		assert.LessOrEqual(t, held, budget)

		time.Sleep(8 * time.Second) // the first have gone silent, and the next have their turn
		held, connections = r.holds()
		assert.Positive(t, held)
		assert.Less(t, connections, peers)
	})
}

func TestSendingFollowsMaxFrame(t *testing.T) {
	const limit = 65 << 20
	message := strings.Repeat("x", 64<<20+1)
	onBothWires(t, func(t *testing.T, r *rig) {
		r.serve(sasl.Config{}, conn.ServerConfig{MaxFrame: limit, Budget: 1 << 30})
		peer, err := conn.Dial(r.sys, r.server.Addr().String(), conn.ClientConfig{Wire: r.wire(sasl.Config{}, "alice"), Dialer: r.network.Dial, MaxFrame: limit})
		require.NoError(t, err)
		got, err := r.say(t.Context(), peer, message)
		require.NoError(t, err)
		assert.Len(t, got, len(message))
		_, err = r.say(t.Context(), r.dial(r.wire(sasl.Config{}, "alice")), message)
		assertRefused(t, err, dispatch.TooLarge, "MaxFrame")
	})
}
