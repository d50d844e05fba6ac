package scenario

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func (k *kit) sendEntries(to dispatch.Target, from, end int) {
	k.Helper()
	for i := from; i < end; i++ {
		require.NoError(k, kitLog.Send(k.Context(), to, kitEntry(i, 0)))
	}
}

func (k *kit) breakConnections(outage time.Duration) {
	synctest.Wait()
	k.network.Cut()
	synctest.Wait()
	time.Sleep(outage)
	k.network.Heal()
}

// counts returns how many sends were handled, reported as not run, and reported as in doubt.
func (k *kit) counts() (counts [3]int) {
	synctest.Wait()
	k.locked(func() { counts = [3]int{len(k.entries), k.letters - k.doubts, k.doubts} })
	return counts
}

func TestSendsOutlastCutsOnceAndInOrder(t *testing.T) {
	for _, outage := range []time.Duration{0, time.Minute} {
		kitBubble(t, func(k *kit) {
			_, client := k.pair()
			k.logPause.Store(int64(20 * time.Millisecond))
			for round := range 3 {
				k.sendEntries(client, 2000*round, 2000*round+1900) // these are admitted
				synctest.Wait()
				k.network.Silence()
				k.sendEntries(client, 2000*round+1900, 2000*(round+1)) // and these vanish
				k.breakConnections(outage)
				time.Sleep(2 * time.Second)
			}
			require.NoError(k, client.Shutdown(k.within(time.Hour)))
			k.inOrder(6000)
		})
	}
}

func TestFirstSendOfAConnectionOutlastsACut(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, client := k.pair()
		k.works(client, 1)
		k.network.Silence()
		time.AfterFunc(time.Millisecond, func() { k.breakConnections(0) })
		k.sendEntries(client, 0, 2)
		require.NoError(k, client.Shutdown(k.Context()))
		k.inOrder(2)
	})
}

func TestSendsOfAServerThatDiesAreInDoubtEvenIfItHadAdmittedThem(t *testing.T) {
	for _, before := range []string{"nothing", "a shutdown", "a cut"} {
		kitBubble(t, func(k *kit) {
			server, client := k.pair()
			k.logPause.Store(int64(10 * time.Millisecond))
			k.sendEntries(client, 0, 1000)
			switch before {
			case "a shutdown":
				go func() { _ = server.Shutdown(context.Background()) }() // the Stop cuts it short
			case "a cut":
				k.breakConnections(0)
			}
			time.Sleep(2*time.Second + time.Millisecond)
			require.NoError(k, server.Stop(k.Context()))
			handled := k.counts()[0]
			time.Sleep(7 * time.Second)
			counts := k.counts()
			require.Zero(k, counts[1])
			require.GreaterOrEqual(k, handled+counts[2], 1000, "after %s", before)
			require.LessOrEqual(k, handled+counts[2], 1010, "those known to be handled are not reported")
		})
	}
}

func TestAnotherServerAtTheAddressLeavesWrittenSendsInDoubt(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server, client := k.pair()
		k.sendEntries(client, 0, 1)
		synctest.Wait()
		k.network.Silence()
		k.sendEntries(client, 1, 4)
		require.NoError(k, server.Stop(k.Context()))
		k.serve(conn.ServerConfig{})
		k.breakConnections(0)
		k.works(client, 1)
		require.Equal(k, [3]int{1, 0, 3}, k.counts())
	})
}

func TestReceiptsNameTheSendsThatEndOutOfOrder(t *testing.T) {
	kitBubble(t, func(k *kit) {
		server := k.serve(conn.ServerConfig{})
		var letters []time.Duration
		sys := actor.NewSystem(actor.Config{Logger: new(zerolog.Nop()), Observe: func(e actor.Event) {
			if letter, ok := e.Message.(dispatch.Letter); ok {
				letters = append(letters, *letter.Request.(*time.Duration))
			}
		}})
		client, err := conn.Dial(sys, kitAddress, conn.ClientConfig{Dialer: k.dialer})
		require.NoError(k, err)
		for _, d := range []time.Duration{20 * time.Second, 0, time.Millisecond} {
			require.NoError(k, kitSleep.Send(k.Context(), client, d))
		}
		time.Sleep(time.Second)
		require.NoError(k, server.Stop(k.Context()))
		require.NoError(k, sys.Shutdown(k.Context()))
		require.Equal(k, []time.Duration{20 * time.Second}, letters)
	})
}

func TestSendWhoseRefusalIsLostIsReportedOnce(t *testing.T) {
	kitBubble(t, func(k *kit) {
		var seen atomic.Int64
		k.serve(conn.ServerConfig{Authorize: func(dispatch.Info) error {
			if seen.Add(1) != 2 {
				return nil
			}
			k.network.Silence()
			return errors.New("not this one")
		}})
		client := k.client(conn.ClientConfig{})
		k.sendEntries(client, 0, 3)
		k.breakConnections(0)
		require.NoError(k, client.Shutdown(k.Context()))
		require.Equal(k, [3]int{2, 1, 0}, k.counts())
	})
}

func TestStoppedClientReportsNoSendThatItsServerHas(t *testing.T) {
	kitBubble(t, func(k *kit) {
		_, client := k.pair()
		k.logPause.Store(int64(time.Second))
		k.sendEntries(client, 0, 10)
		time.Sleep(2 * time.Second)
		require.NoError(k, client.Stop(k.Context()))
		time.Sleep(10 * time.Second)
		k.inOrder(10)
	})
}

func TestSendsThatWereNeverWrittenAreReroutedInOrder(t *testing.T) {
	for _, refusal := range []error{nil, errors.New("no other server")} {
		kitBubble(t, func(k *kit) {
			server := k.serve(conn.ServerConfig{})
			var stuck atomic.Bool
			client := k.client(conn.ClientConfig{
				FailFast: true,
				Dialer:   k.wrapping(func(c net.Conn) net.Conn { return &stuckWrites{Conn: c, stuck: &stuck, closed: make(chan struct{})} }),
				Reroute: func(ctx context.Context, sends []*dispatch.Call) error {
					for i := 0; i < len(sends) && refusal == nil; i++ {
						assert.NoError(k, k.services[1].Do(ctx, sends[i]))
					}
					return refusal
				},
			})
			k.sendEntries(client, 0, 1)
			synctest.Wait()
			stuck.Store(true)
			k.sendEntries(client, 99, 100) // its write begins
			synctest.Wait()
			k.sendEntries(client, 1, 50)
			synctest.Wait()
			require.NoError(k, server.Stop(k.Context()))
			time.Sleep(time.Minute)
			if refusal != nil {
				require.Equal(k, [3]int{1, 49, 1}, k.counts())
				return
			}
			require.Equal(k, [3]int{50, 0, 1}, k.counts())
			k.locked(func() { require.IsIncreasing(k, k.entries) })
		})
	}
}

func TestUnwrittenSendsGoAgainWhenTheCallerOfALostCallHasGone(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		var stuck atomic.Bool
		client := k.client(conn.ClientConfig{
			Attempts: 1,
			Dialer:   k.wrapping(func(c net.Conn) net.Conn { return &stuckWrites{Conn: c, stuck: &stuck, closed: make(chan struct{})} }),
		})
		k.sendEntries(client, 0, 1)
		synctest.Wait()
		stuck.Store(true)
		go func() {
			_, err := dispatch.NewMethod[[]byte, []byte](kitProtocol, "echo", dispatch.AtMostOnce).Call(k.Context(), client, nil)
			assert.Equal(k, dispatch.Unknown, dispatch.OutcomeOf(err))
		}()
		synctest.Wait()
		stuck.Store(false)
		k.sendEntries(client, 1, 5)
		k.breakConnections(0)
		time.Sleep(time.Minute)
		k.inOrder(5)
	})
}

func TestSendsKeepTheirOrderIfTheNextConnectionEndsDuringItsInquiry(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{MaxAge: time.Second})
		var connections atomic.Int64
		var stuck atomic.Bool
		client := k.client(conn.ClientConfig{Dialer: k.wrapping(func(c net.Conn) net.Conn {
			if connections.Add(1) == 2 {
				return &lateSecondWrite{Conn: c}
			}
			return &stuckWrites{Conn: c, stuck: &stuck, closed: make(chan struct{})}
		})})
		k.sendEntries(client, 0, 1)
		synctest.Wait()
		stuck.Store(true)
		for i := 1; i < 100; i++ { // the later ones wait in the window
			k.sendEntries(client, i, i+1)
			synctest.Wait()
		}
		stuck.Store(false)
		k.breakConnections(0)
		time.Sleep(time.Minute)
		k.inOrder(100)
	})
}

// lateSecondWrite delays the first write after the hello.
type lateSecondWrite struct {
	net.Conn
	writes int
}

func (c *lateSecondWrite) Write(p []byte) (int, error) {
	c.writes++
	if c.writes == 2 {
		time.Sleep(1500 * time.Millisecond)
	}
	return c.Conn.Write(p)
}

// stuckWrites is a connection whose writes can be made to wait until it is closed.
type stuckWrites struct {
	net.Conn
	stuck  *atomic.Bool
	closed chan struct{}
}

func (c *stuckWrites) Write(p []byte) (int, error) {
	if c.stuck.Load() {
		<-c.closed
	}
	return c.Conn.Write(p)
}

func (c *stuckWrites) Close() error {
	close(c.closed)
	return c.Conn.Close()
}

func TestAtMostOnceCallThatNeverArrivedRunsAfterACut(t *testing.T) {
	kitBubble(t, func(k *kit) {
		var runs atomic.Int64
		pay := dispatch.NewMethod[[]byte, int64](dispatch.Protocol{Name: "Bank"}, "pay", dispatch.AtMostOnce)
		k.pool(dispatch.Spec{}, pay.Handle(func(context.Context, []byte) (int64, error) { return runs.Add(1), nil }))
		_, client := k.pair()
		k.works(client, 1)
		k.network.Silence()
		time.AfterFunc(time.Millisecond, func() { k.breakConnections(0) })
		kitEach(20, func(i int) {
			_, err := pay.Call(k.Context(), client, kitBytes(i*50_000))
			assert.NoError(k, err)
		})
		require.EqualValues(k, 20, runs.Load())
	})
}

func TestServerAnswersNoInquiryAboutAnotherClient(t *testing.T) {
	kitBubble(t, func(k *kit) {
		k.serve(conn.ServerConfig{})
		owner := k.connect().greet(codec.Hello{Client: "owner", Connection: 1})
		other := k.connect().greet(codec.Hello{Client: "other", Connection: 2})
		other.send(codec.Frame{Kind: codec.Inquiry, ID: 1, Body: []byte{7, 0}})
		require.Equal(k, codec.Frame{Kind: codec.Receipt, Flags: codec.End, ID: 1, Body: []byte{7, 4}}, other.next())
		owner.send(kitCall(1, "still open"))
		require.Equal(k, "still open", string(owner.next().Body))
	})
}
