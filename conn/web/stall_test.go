package web

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest"
	"github.com/stagecoach/stagecoach/dispatch"
)

// upload is a duplex over HTTP/1.1, whose handler counts the items.
type upload struct {
	pause     time.Duration    // of the handler, before each of its first 20 items
	reports   int              // items that it first sends, each after a pause
	body      func() io.Reader // by default, more items than a window holds
	header    http.Header
	meanwhile func(*dispatch.Service)
}

// run returns the response, and the time that it took.
func (u upload) run(t *testing.T) (response string, took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		sys, network := actortest.NewSystem(t), conntest.NewNetwork(t)
		service, err := dispatch.Pool(sys, dispatch.Spec{}, dispatch.NewDuplex[string, int](shop, "upload").Handle(u.count))
		require.NoError(t, err)
		server, err := conn.Serve(sys, network.Listen("127.0.0.1:1"), conn.ServerConfig{Plaintext: true}, service)
		require.NoError(t, err)
		httpServer := &http.Server{Handler: Handler(server)}
		go httpServer.Serve(network.Listen("127.0.0.1:2")) //nolint:errcheck // Close ends it.
		defer httpServer.Close()

		var items io.Reader = strings.NewReader(strings.Repeat(envelopes(`"7"`), 3000))
		if u.body != nil {
			items = u.body()
		}
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://127.0.0.1:2/Shop/upload", items)
		require.NoError(t, err)
		maps.Copy(request.Header, u.header)
		request.Header.Set("Content-Type", "application/connect+json")
		start := time.Now()
		got, err := (&http.Transport{DialContext: network.Dial}).RoundTrip(request)
		require.NoError(t, err)
		defer got.Body.Close()
		if u.meanwhile != nil {
			u.meanwhile(service)
		}
		body, err := io.ReadAll(got.Body)
		require.NoError(t, err)
		response, took = string(body), time.Since(start)
		time.Sleep(time.Second) // net/http lingers before it closes
	})
	return response, took
}

func (u upload) count(ctx context.Context, in *dispatch.Receiver[string], out *dispatch.Sender[int]) error {
	for range u.reports {
		time.Sleep(u.pause)
		if err := out.Send(ctx, 0); err != nil {
			return err
		}
	}
	for count := 0; ; count++ {
		if count < 20 {
			select {
			case <-time.After(u.pause):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		_, err := in.Recv(ctx)
		if errors.Is(err, io.EOF) {
			return out.Send(ctx, count)
		}
		if err != nil {
			return err
		}
	}
}

// The end of the connection would be behind the unread items, so nothing else frees such a handler.
func TestADuplexThatStandsStillOverHTTP1EndsAfterAMinute(t *testing.T) {
	response, took := upload{pause: time.Hour}.run(t)
	assert.Contains(t, response, "neither received nor sent")
	assert.InDelta(t, 60, took.Seconds(), 5)
}

func TestASlowDuplexOverHTTP1RunsToItsEnd(t *testing.T) {
	response, _ := upload{pause: 50 * time.Second}.run(t)
	assert.Equal(t, envelopes("3000"), response[:9])

	response, _ = upload{pause: 50 * time.Second, reports: 3}.run(t)
	assert.Contains(t, response, envelopes("0", "0", "0", "3000"), "sending counts too")

	response, _ = upload{pause: 2 * time.Minute, header: http.Header{"Connect-Timeout-Ms": {"3600000"}}}.run(t)
	assert.Equal(t, envelopes("3000"), response[:9], "a deadline takes the place of the limit")
}

func TestAQuietDuplexOverHTTP1StaysOpen(t *testing.T) {
	hourly := func() io.Reader {
		items, w := io.Pipe()
		go func() {
			defer w.Close()
			for _, size := range []int{1, 30 << 10, 200 << 10} { // the last is more than a window
				_, _ = io.WriteString(w, envelopes(`"`+strings.Repeat("x", size)+`"`))
				time.Sleep(time.Hour)
			}
		}()
		return items
	}
	response, took := upload{body: hourly}.run(t)
	assert.Equal(t, envelopes("3"), response[:6])
	assert.Equal(t, 3*time.Hour, took)
}

// The server and the service both ask whether the stream moves, and each must get the truth.
func TestAServicesShutdownWaitsForASlowDuplexOverHTTP1(t *testing.T) {
	response, _ := upload{pause: 1500 * time.Millisecond, meanwhile: func(service *dispatch.Service) {
		time.Sleep(22250 * time.Millisecond)
		assert.NoError(t, service.Shutdown(context.Background()))
	}}.run(t)
	assert.Contains(t, response, envelopes("3000"))
}
