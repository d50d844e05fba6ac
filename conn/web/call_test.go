package web

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestAnyMethodTakesJSON(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	assert.Equal(t, `"Hello Jack"`, r.post("/Shop/sayHello", `"Jack"`).body)
	assert.Equal(t, `"Hello Jill"`, r.post("/Shop/sayHello", " \"Jill\"\n", "Content-Type", "Application/JSON;charset=UTF-8").body)
	assert.Equal(t, `"Hello Jo"`, r.post("/Shop/sayHello", "\ufeff\"Jo\"\r\n").body, "as an editor on Windows saves it")
	assert.Equal(t, `"é"`, r.post("/test.Lab/Echo", `"é"`).body)
	assert.Equal(t, `{}`, r.post("/Shop/ping", ``).body)
	for _, path := range []string{"/Shop/place", "/test.Lab/Echo"} {
		assert.Contains(t, r.post(path, ``).body, "it is empty")
	}
	assert.Equal(t, `{}`, r.post("/stagecoach.Health/check", `"Shop"`).body)
	for _, sent := range []string{`{"item":"tea","count":9007199254740993}`, `{"item":"jam","count":2}`} {
		assert.Equal(t, sent, r.post("/Shop/place", sent).body, "no call gets the remembered result of another")
	}
}

func TestEveryProtocolCarriesCallsOfAnySize(t *testing.T) {
	eachProtocol(t, func(r *rig, protocol connect.ClientOption) {
		var wg sync.WaitGroup
		for _, size := range []int{0, 1, 5000, 32 << 10, 300 << 10} {
			wg.Go(func() {
				sent := strings.Repeat("x", size)
				got, err := r.call(r.Context(), echo, sent, protocol)
				assert.NoError(r, err)
				assert.True(r, got == sent, "%d bytes came back as %d", size, len(got))
			})
		}
		wg.Wait()
		r.holdsNothing()
		r.until(func(s conn.Stats) bool {
			return s.Requests == 5 && s.Refused == 0 && s.BytesIn == s.BytesOut && s.BytesIn > 300<<10
		})
	})
}

func TestEveryProtocolCarriesADuplexBeyondItsWindow(t *testing.T) {
	eachProtocol(t, func(r *rig, protocol connect.ClientOption) {
		const items = 1200
		item := func(i int) string { return fmt.Sprint(i, strings.Repeat(".", i%500/499*100_000)) }
		stream := r.client(mirror, protocol, connect.WithCompressMinBytes(1000)).CallBidiStream(r.Context())
		go func() {
			for i := range items {
				assert.NoError(r, stream.Send(&text{Value: item(i)}))
			}
			assert.NoError(r, stream.CloseRequest())
		}()
		for i := range items {
			got, err := stream.Receive()
			require.NoError(r, err)
			require.True(r, got.GetValue() == item(i), "item %d", i)
		}
		_, err := stream.Receive()
		require.ErrorIs(r, err, io.EOF)
		r.holdsNothing()
	})
}

func TestEveryProtocolCarriesLargeItemsBeyondTheBudget(t *testing.T) {
	const budget, size = 2 << 20, 200 << 10
	item := &text{Value: strings.Repeat("x", size)}
	for name, protocol := range clientOptions {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, conn.ServerConfig{Budget: budget})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			stream := r.client(mirror, protocol).CallBidiStream(ctx)
			context.AfterFunc(ctx, func() { _ = stream.CloseRequest() }) // or a stalled Receive would outlast it
			for i := range 2 * budget / size {
				require.NoError(t, stream.Send(item), "item %d", i)
				_, err := stream.Receive()
				require.NoError(t, err, "item %d", i)
			}
			cancel()
			r.holdsNothing()
		})
	}
}

func TestAHandlerEndsADuplexWhoseCallerIsStillSending(t *testing.T) {
	eachProtocol(t, func(r *rig, protocol connect.ClientOption) {
		stream := r.client(mirror, protocol).CallBidiStream(r.Context())
		require.NoError(r, stream.Send(&text{Value: "quit"}))
		_, err := stream.Receive()
		r.failed(err, connect.CodeAborted, "failed")
		r.holdsNothing()
	})
}

func envelopes(messages ...string) (all string) {
	for _, m := range messages {
		all += string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(m)))) + m
	}
	return all
}

func TestADuplexWorksOverHTTP1AndABadItemEndsIt(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	got := r.post("/test.Lab/Mirror", envelopes(`"a"`, `"b"`), "Content-Type", "application/connect+json")
	assert.Equal(t, envelopes(`"a"`, `"b"`)+"\x02\x00\x00\x00\x02{}", got.body)
	require.NoError(t, <-r.ended)

	for body, words := range map[string]string{envelopes(`7`): "invalid value", envelopes(`"abc"`)[:7]: "ends inside a message"} {
		got = r.post("/test.Lab/Mirror", body, "Content-Type", "application/connect+json")
		assert.Contains(t, got.body, `"code":"invalid_argument"`)
		assert.Contains(t, got.body, words)
		assert.Contains(t, got.body, `"outcome":"unknown"`)
	}
	r.holdsNothing()
	require.NoError(t, r.sys.Stop(t.Context())) // a handler may outlast its caller's answer
	close(r.ended)
	for err := range r.ended {
		require.Error(t, err, "the handler sees no clean end")
	}
}

func TestACallerThatStopsReadingHoldsUpOnlyItsStream(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	ctx, leave := context.WithCancel(t.Context())
	stream, err := r.client(repeat, connect.WithGRPC()).CallServerStream(ctx, connect.NewRequest(&text{Value: strings.Repeat("x", 64<<10)}))
	require.NoError(t, err)
	require.True(t, stream.Receive())
	for range 200 {
		_, err := r.call(ctx, echo, "hi", connect.WithGRPC())
		require.NoError(t, err)
	}
	assert.Less(t, r.sent.Load(), int64(100), "the client's window takes 4 MiB, and the server little more")
	leave()
	require.ErrorIs(t, <-r.ended, context.Canceled)
	r.holdsNothing()
}

func TestDeadlinesAndCancellationReachTheHandler(t *testing.T) {
	eachProtocol(t, func(r *rig, protocol connect.ClientOption) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
		go r.call(ctx, hold, "", protocol) //nolint:errcheck // It is cancelled.
		running := <-r.held
		deadline, _ := running.Deadline()
		assert.WithinDuration(r, time.Now().Add(time.Hour), deadline, time.Minute)
		cancel()
		<-running.Done()
		r.holdsNothing()
	})
	r := newRig(t, conn.ServerConfig{})
	assert.Equal(t, http.StatusGatewayTimeout, r.post("/test.Lab/Hold", `""`, "Connect-Timeout-Ms", "20").StatusCode)
	r.holdsNothing()
}

func TestHeadersPickTheKeyTheInstanceAndTheVersion(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	where := func(version int) dispatch.Route {
		return dispatch.NewMethod[struct{}, string](dispatch.Protocol{Name: "a/b", Version: version}, "where").Handle(
			func(ctx context.Context, _ struct{}) (string, error) {
				info := dispatch.InfoOf(ctx)
				return fmt.Sprintf("%s %d %s", info.Service, version, info.Key), nil
			})
	}
	r.add(dispatch.Spec{Name: "east"}, where(3), where(2))
	assert.Equal(t, `"east 2 "`, r.post("/a/b/where", "").body)
	assert.Equal(t, `"east 3 é 1"`, r.post("/a/b/where", "", versionHeader, "3", keyHeader, "%C3%A9 1").body)
	west := r.add(dispatch.Spec{Name: "west"}, where(3))
	assert.Equal(t, `"west 3 "`, r.post("/a/b/where", "", serviceHeader, "west").body)

	require.NoError(t, r.server.Remove(west))
	r.refused(r.post("/a/b/where", "", serviceHeader, "west"), http.StatusNotImplemented, `named "east"`)
	r.refused(r.post("/a/b/where", "", versionHeader, "4"), http.StatusNotImplemented, "offers version 2, 3")
	r.refused(r.post("/a/b/where", "", versionHeader, "v2"), http.StatusBadRequest, "not a whole number")
	r.refused(r.post("/a/b/where", "", keyHeader, "100%"), http.StatusBadRequest, "%25")
	r.refused(r.post("/a/b/where", "", keyHeader, "jack", keyHeader, "jill"), http.StatusBadRequest, "2 Stagecoach-Key headers")

	count := dispatch.NewMethod[struct{}, int](dispatch.Protocol{Name: "Counter"}, "count")
	counters, err := dispatch.Keyed(r.sys, dispatch.Spec{}, func(*dispatch.Instance) (dispatch.Routes, error) {
		n := 0
		return dispatch.Routes{count.Handle(func(context.Context, struct{}) (int, error) { n++; return n, nil })}, nil
	}, count)
	require.NoError(t, err)
	require.NoError(t, r.server.Add(counters))
	var counts string
	for _, key := range []string{"a", "b", "a"} {
		counts += r.post("/Counter/count", "", keyHeader, key).body
	}
	assert.Equal(t, "112", counts)
	r.refused(r.post("/Counter/count", ""), http.StatusBadRequest, keyHeader)
}

type shortage struct {
	Missing int64
	Note    string `json:"note,omitempty"`
}

func (shortage) Error() string     { return "not enough" }
func (shortage) ErrorKind() string { return "shop.Shortage" }

var fail = dispatch.NewMethod[*text, *text](dispatch.Protocol{Name: "Failing", Codec: lab.Codec}, "Fail")

func (r *rig) failWith(err error, options ...connect.ClientOption) (failure *connect.Error, info *errdetails.ErrorInfo) {
	service := r.add(dispatch.Spec{}, fail.Handle(func(context.Context, *text) (*text, error) { return nil, err }))
	_, err = r.call(r.Context(), fail, "", options...)
	require.NoError(r, r.server.Remove(service))
	require.ErrorAs(r, err, &failure)
	detail, err := failure.Details()[0].Value()
	require.NoError(r, err)
	return failure, detail.(*errdetails.ErrorInfo)
}

func TestAnErrorKeepsItsCodeOutcomeKindFieldsAndHint(t *testing.T) {
	eachProtocol(t, func(r *rig, protocol connect.ClientOption) {
		failure, info := r.failWith(fmt.Errorf("%w: %w é\n\xff", dispatch.FailedPrecondition, shortage{Missing: 1<<53 + 1}), protocol)
		r.failed(failure, connect.CodeFailedPrecondition, "failed")
		assert.Equal(r, "failed precondition: not enough é\n\uFFFD", failure.Message())
		assert.Equal(r, "shop.Shortage", info.GetReason())
		assert.Equal(r, map[string]string{"code": "failed precondition", "outcome": "failed", "fields": `{"Missing":9007199254740993}`}, info.GetMetadata())

		failure, _ = r.failWith(&dispatch.Error{Code: dispatch.Overloaded, RetryAfter: 1500 * time.Millisecond}, protocol)
		assert.Equal(r, "2", failure.Meta().Get("Retry-After"))
		hint, err := failure.Details()[1].Value()
		require.NoError(r, err)
		assert.Equal(r, 1500*time.Millisecond, hint.(*errdetails.RetryInfo).GetRetryDelay().AsDuration())
	})
}

func TestEachOfGRPCsCodesCanBeReached(t *testing.T) {
	r, reached := newRig(t, conn.ServerConfig{}), map[connect.Code]bool{}
	for code := dispatch.Application; code <= dispatch.DataLoss+1; code++ {
		failure, _ := r.failWith(code, connect.WithGRPC())
		reached[failure.Code()] = true
		if code >= dispatch.NotFound && code <= dispatch.DataLoss {
			assert.Equal(t, strings.ReplaceAll(code.Error(), " ", "_"), failure.Code().String())
		}
	}
	assert.Len(t, reached, 16)
}

func TestALargeErrorIsCutOnlyWhereItMustFitInTrailers(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	large := errors.Join(errors.New(strings.Repeat("é", 3000)), shortage{Note: strings.Repeat("x", 20_000)})
	failure, info := r.failWith(large, connect.WithGRPC())
	assert.Less(t, len(failure.Message()), 1100)
	assert.Equal(t, "shop.Shortage", info.GetReason())
	assert.Contains(t, info.GetMetadata(), "fieldsOmitted")

	_, info = r.failWith(large)
	assert.Greater(t, len(info.GetMetadata()["fields"]), 20_000)
}

func TestShutdownFinishesCallsAndEndsQuietStreams(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	running := r.begin(t.Context(), hold, "")
	<-r.held
	stream := r.client(mirror, connect.WithGRPC()).CallBidiStream(t.Context())
	require.NoError(t, stream.Send(&text{}))
	_, err := stream.Receive()
	require.NoError(t, err)

	shutDown := make(chan error)
	go func() { shutDown <- r.server.Shutdown(t.Context()) }()
	for err == nil {
		_, err = r.call(t.Context(), echo, "")
	}
	r.failed(err, connect.CodeUnavailable, "not-run")
	close(r.release)
	require.NoError(t, <-running)
	_, err = stream.Receive()
	r.failed(err, connect.CodeUnavailable, "unknown")
	require.NoError(t, <-shutDown)
	r.refused(r.post("/Shop/ping", ""), http.StatusServiceUnavailable, "shutting down")
}

func TestStopCancelsCallsAndStreams(t *testing.T) {
	r := newRig(t, conn.ServerConfig{})
	running := r.begin(t.Context(), hold, "")
	handler := <-r.held
	stream := r.client(mirror, connect.WithGRPC()).CallBidiStream(t.Context())
	require.NoError(t, stream.Send(&text{}))
	_, err := stream.Receive()
	require.NoError(t, err)

	require.NoError(t, r.server.Stop(t.Context()))
	r.failed(<-running, connect.CodeUnavailable, "unknown")
	_, err = stream.Receive()
	r.failed(err, connect.CodeUnavailable, "unknown")
	<-handler.Done()
	require.Error(t, <-r.ended)
}
