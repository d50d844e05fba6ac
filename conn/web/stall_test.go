package web

import (
	"context"
	"errors"
	"io"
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

// upload sends a duplex more items than its window holds, over HTTP/1.1. Its handler
// pauses before each. upload returns the response, and the time that it took.
func upload(t *testing.T, pause time.Duration, header http.Header) (response string, took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		sys, network := actortest.NewSystem(t), conntest.NewNetwork(t)
		service, err := dispatch.Pool(sys, dispatch.Spec{}, dispatch.NewDuplex[int, int](shop, "upload").Handle(
			func(ctx context.Context, in *dispatch.Receiver[int], out *dispatch.Sender[int]) error {
				for count := 0; ; count++ {
					if count < 20 {
						select {
						case <-time.After(pause):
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
			}))
		require.NoError(t, err)
		server, err := conn.Serve(sys, network.Listen("127.0.0.1:1"), conn.ServerConfig{Plaintext: true}, service)
		require.NoError(t, err)
		httpServer := &http.Server{Handler: Handler(server)}
		go httpServer.Serve(network.Listen("127.0.0.1:2")) //nolint:errcheck // Close ends it.
		defer httpServer.Close()

		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://127.0.0.1:2/Shop/upload",
			strings.NewReader(strings.Repeat(envelopes("7"), 3000)))
		require.NoError(t, err)
		request.Header = header
		request.Header.Set("Content-Type", "application/connect+json")
		start := time.Now()
		got, err := (&http.Transport{DialContext: network.Dial}).RoundTrip(request)
		require.NoError(t, err)
		defer got.Body.Close()
		body, err := io.ReadAll(got.Body)
		require.NoError(t, err)
		response, took = string(body), time.Since(start)
		time.Sleep(time.Second) // net/http lingers before it closes
	})
	return response, took
}

// The end of the connection would be behind the unread items, so nothing else frees such a handler.
func TestADuplexThatStandsStillOverHTTP1EndsAfterAMinute(t *testing.T) {
	response, took := upload(t, time.Hour, http.Header{})
	assert.Contains(t, response, "neither received nor sent")
	assert.InDelta(t, 60, took.Seconds(), 5)
}

func TestASlowDuplexOverHTTP1RunsToItsEnd(t *testing.T) {
	response, _ := upload(t, 50*time.Second, http.Header{})
	assert.Equal(t, envelopes("3000"), response[:9])

	response, _ = upload(t, 2*time.Minute, http.Header{"Connect-Timeout-Ms": {"3600000"}})
	assert.Equal(t, envelopes("3000"), response[:9], "a deadline takes the place of the limit")
}
