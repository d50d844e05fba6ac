package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePageAndTheMetricsShowTheLoad(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, "127.0.0.1:0", "127.0.0.1:0", out)
		out.Close()
	}()
	var page, metrics, shop string
	_, err := fmt.Fscanf(printed, "page %s\nmetrics %s\nshop %s\n", &page, &metrics, &shop)
	require.NoError(t, err)

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		for url, want := range map[string]string{
			strings.TrimSuffix(metrics, "metrics"): "<title>Stagecoach",
			page:                                   "<title>Stagecoach",
			page + "snapshot.json":                 `"Name":"Payments.charge","Version":1,"Calls":[1-9]`,
			metrics:                                `rpc_server_call_duration_seconds_count{.*rpc_method="Catalog/find".*} [1-9]`,
		} {
			response, err := http.Get(url)
			require.NoError(t, err)
			text, err := io.ReadAll(response.Body)
			response.Body.Close()
			require.NoError(t, err)
			assert.Regexp(t, want, string(text))
		}
	}, 20*time.Second, 100*time.Millisecond)
	stop()
	assert.NoError(t, <-ended)
}
