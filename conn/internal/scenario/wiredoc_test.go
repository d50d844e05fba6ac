package scenario

import (
	"context"
	"encoding/hex"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	kitHi    = dispatch.Protocol{Name: "Hi", Version: 1}
	kitSay   = dispatch.NewMethod[string, string](kitHi, "say")
	kitCount = dispatch.NewStream[int, int](kitHi, "count")
)

// kitLine is one line of the worked exchange in the manual.
type kitLine struct {
	fromClient bool
	data       []byte
}

func kitExchange(t *testing.T) (lines []kitLine) {
	page, err := os.ReadFile("../../../docs/wire.md")
	require.NoError(t, err)
	for _, m := range regexp.MustCompile(`(?m)^([CS]):((?: [0-9a-f]{2})+)`).FindAllStringSubmatch(string(page), -1) {
		data, err := hex.DecodeString(strings.ReplaceAll(m[2], " ", ""))
		require.NoError(t, err)
		lines = append(lines, kitLine{m[1] == "C", data})
	}
	require.NotEmpty(t, lines)
	return lines
}

// play writes the lines of one side, and expects exactly those of the other.
func (p *kitPeer) play(lines []kitLine, client bool) {
	require.NoError(p.k, p.SetDeadline(time.Now().Add(time.Second/2)))
	for _, line := range lines {
		if line.fromClient == client {
			p.put(line.data)
			continue
		}
		got := make([]byte, len(line.data))
		_, err := io.ReadFull(p, got)
		require.Equal(p.k, hex.EncodeToString(line.data), hex.EncodeToString(got), "%v", err)
	}
	rest, _ := p.rest()
	require.Empty(p.k, rest)
}

func TestServerSpeaksTheExchangeInTheManual(t *testing.T) {
	lines := kitExchange(t)
	kitBubble(t, func(k *kit) {
		k.pool(dispatch.Spec{},
			kitSay.Handle(func(_ context.Context, name string) (string, error) {
				if name == "" {
					return "", dispatch.Kind("who?")
				}
				return "Hello " + name, nil
			}),
			kitCount.Handle(func(ctx context.Context, n int, out *dispatch.Sender[int]) (err error) {
				for i := 1; i <= n && err == nil; i++ {
					err = out.Send(ctx, i)
				}
				return err
			}))
		k.serve(conn.ServerConfig{})
		k.connect().play(lines, true)
	})
}

func TestClientSpeaksTheExchangeInTheManual(t *testing.T) {
	lines := kitExchange(t)
	for lines[0].fromClient { // its hello has a random id
		lines = lines[1:]
	}
	kitBubble(t, func(k *kit) {
		listener, client := k.network.Listen(kitAddress), k.client(conn.ClientConfig{})
		kitEach(2, func(side int) {
			if side == 0 {
				p := k.peer(listener.Accept())
				_, err := codec.ReadHello(p)
				assert.NoError(k, err)
				p.play(lines, false)
				return
			}
			ctx := k.within(5 * time.Second)
			greeting, err := kitSay.Call(ctx, client, "Jack")
			assert.NoError(k, err)
			assert.Equal(k, "Hello Jack", greeting)
			_, err = kitSay.Call(ctx, client, "")
			assert.ErrorIs(k, err, dispatch.Kind("who?"))
			assert.NoError(k, kitSay.Send(ctx, client, "Jill"))
			var items []int
			in, err := kitCount.Open(k.Context(), client, 2)
			for n := 0; err == nil; {
				n, err = in.Recv(ctx)
				if err == nil {
					items = append(items, n)
				}
			}
			assert.ErrorIs(k, err, io.EOF)
			assert.Equal(k, []int{1, 2}, items)
			assert.NoError(k, client.Shutdown(ctx))
		})
	})
}
