package scenario

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestClientsShutdownOutlastsAShortOutage(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, client := k.pair()
		k.logPause.Store(int64(10 * time.Millisecond))
		k.sendEntries(client, 0, 100)
		synctest.Wait()
		k.network.Silence()
		k.sendEntries(client, 100, 200)
		synctest.Wait()
		k.network.Cut()
		time.AfterFunc(3*time.Second, k.network.Heal)
		require.NoError(k, client.Shutdown(k.Context()))
		k.inOrder(200)
	})
}

func TestAtMostOnceCallOutlastsAShortOutage(t *testing.T) {
	for _, failFast := range []bool{false, true} {
		kitBubble(t, func(k *kit) {
			var runs atomic.Int64
			pay := dispatch.NewMethod[int, int64](dispatch.Protocol{Name: "Bank"}, "pay", dispatch.AtMostOnce)
			k.pool(dispatch.Spec{}, pay.Handle(func(context.Context, int) (int64, error) { return runs.Add(1), nil }))
			k.serve(conn.ServerConfig{})
			client := k.client(conn.ClientConfig{FailFast: failFast})
			k.works(client, 1)

			k.network.Silence()
			time.AfterFunc(time.Millisecond, func() { k.breakConnections(3 * time.Second) })
			_, err := pay.Call(k.Context(), client, 1)
			require.NoError(k, err)
			require.EqualValues(k, 1, runs.Load())

			k.network.Silence()
			time.AfterFunc(time.Millisecond, k.network.Cut)
			start := time.Now()
			_, err = pay.Call(k.Context(), client, 1)
			k.failed(err, dispatch.Unavailable, dispatch.Unknown, "cannot connect")
			require.Less(k, time.Since(start), 20*time.Second, "a long outage does not use up the deadline")
		})
	}
}

func TestClientThatOnlySendsOutlastsManyTokens(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(expiring())
		client := k.client(conn.ClientConfig{Token: lasting(10 * time.Second)})
		for i := range 600 {
			k.sendEntries(client, i, i+1)
			time.Sleep(4 * time.Second)
		}
		k.inOrder(600)
	})
}

// censored is a connection that breaks when it is to carry a certain word.
type censored struct{ net.Conn }

func (c censored) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("forbidden")) {
		c.Close()
	}
	return c.Conn.Write(p)
}

func TestSendThatBreaksEveryConnectionIsGivenUp(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		client := k.client(conn.ClientConfig{Dialer: k.wrapping(func(c net.Conn) net.Conn {
			if k.dials.Load() > 100 {
				return c
			}
			return censored{c}
		})})
		k.sendEntries(client, 0, 1)
		require.NoError(k, kitLog.Send(k.Context(), client, []byte("forbidden")))
		k.sendEntries(client, 1, 5)
		require.NoError(k, client.Shutdown(k.Context()))
		require.Equal(k, [3]int{5, 1, 0}, k.counts())
	})
}

func TestSendThatPanicsAHookTakesNoOtherWithIt(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{Authorize: func(info dispatch.Info) error {
			if info.Key == "odd" && k.dials.Load() <= 100 {
				panic("no such user")
			}
			return nil
		}})
		client := k.client(conn.ClientConfig{})
		k.sendEntries(client, 0, 20)
		k.sendEntries(dispatch.Key(client, "odd"), 99, 100)
		k.sendEntries(client, 20, 40)
		require.NoError(k, client.Shutdown(k.Context()))
		require.NotEmpty(k, k.takeCrashes())
		require.Equal(k, [3]int{40, 1, 0}, k.counts())
	})
}
