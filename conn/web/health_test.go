package web

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/grpcreflect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestGRPCsHealthServiceFollowsTheServices(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	const check, late = "/grpc.health.v1.Health/Check", `{"service":"Failing"}`
	assert.JSONEq(t, `{"status":"SERVING"}`, r.post(check, `{}`).body)
	assert.Equal(t, http.StatusNotFound, r.post(check, late).StatusCode)
	assert.JSONEq(t, `{"status":"SERVING"}`, r.post(check, zipped(`{}`), "Content-Encoding", "gzip").body, "a client may compress every call")
	assert.Equal(t, http.StatusTooManyRequests, r.post(check, zipped(strings.Repeat(" ", 1<<20)+`{}`), "Content-Encoding", "gzip").StatusCode)

	watch, err := r.h2.Post(r.http.URL+"/grpc.health.v1.Health/Watch", "application/connect+json", strings.NewReader(envelopes(late)))
	require.NoError(t, err)
	defer watch.Body.Close()
	next := func() string {
		var prefix [5]byte
		_, err := io.ReadFull(watch.Body, prefix[:])
		require.NoError(t, err)
		m, err := io.ReadAll(io.LimitReader(watch.Body, int64(prefix[3])<<8|int64(prefix[4])))
		require.NoError(t, err)
		return string(m)
	}
	assert.JSONEq(t, `{"status":"SERVICE_UNKNOWN"}`, next())

	service := r.pool(dispatch.Spec{}, fail.Handle(echoText))
	require.NoError(t, service.Stop(t.Context()))
	require.NoError(t, r.server.Add(service))
	assert.JSONEq(t, `{"status":"NOT_SERVING"}`, next())
	assert.JSONEq(t, `{"status":"NOT_SERVING"}`, r.post(check, late).body)
	assert.JSONEq(t, `{"status":"SERVING"}`, r.post(check, `{}`).body)

	require.NoError(t, r.server.Shutdown(t.Context()))
	assert.Contains(t, next(), `"code":"unavailable"`, "or the watch would hold up the HTTP server's Shutdown")
}

func TestReflectionListsTheProtobufProtocolsOnOffer(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	misnamed := dispatch.NewMethod[*text, *text](dispatch.Protocol{Name: "not a name", Codec: lab.Codec}, "Echo")
	r.add(dispatch.Spec{}, fail.Handle(echoText), misnamed.Handle(echoText))
	stream := grpcreflect.NewClient(r.h2, r.http.URL).NewStream(t.Context())
	defer stream.Close()
	names, err := stream.ListServices()
	require.NoError(t, err)
	assert.Equal(t, "[Failing grpc.health.v1.Health test.Lab]", fmt.Sprint(names))
	files, err := stream.FileContainingSymbol("test.Lab.Mirror")
	require.NoError(t, err)
	assert.Len(t, files[0].GetService()[0].GetMethod(), 4)
}

func echoText(_ context.Context, m *text) (*text, error) { return m, nil }
