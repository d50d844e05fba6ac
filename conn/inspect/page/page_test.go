package page_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/conn/inspect/page"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestThePageIsReadOnlyAndLocalByDefault(t *testing.T) {
	sys := actortest.NewSystem(t)
	status := func(cfg page.Config, method, url, from string) int {
		r, w := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
		r.RemoteAddr = from
		page.Handler(sys, cfg).ServeHTTP(w, r)
		assert.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
		return w.Code
	}
	var defaults page.Config
	assert.Equal(t, 200, status(defaults, "GET", "http://localhost:6060/any/where/", "127.0.0.1:9"))
	assert.Equal(t, 200, status(defaults, "GET", "http://[::1]/snapshot.json", "[::1]:9"))
	assert.Equal(t, 404, status(defaults, "GET", "http://localhost/page.go", "127.0.0.1:9"))
	assert.Equal(t, 405, status(defaults, "POST", "http://localhost/", "127.0.0.1:9"))
	assert.Equal(t, 403, status(defaults, "GET", "http://localhost/snapshot.json", "192.0.2.1:9"))
	assert.Equal(t, 403, status(defaults, "GET", "http://rebound.example/snapshot.json", "127.0.0.1:9"))
	anyone := page.Config{Allow: func(*http.Request) bool { return true }}
	assert.Equal(t, 200, status(anyone, "GET", "http://ops.example/", "192.0.2.1:9"))
}

// browser returns a function that gives a page's document once its script has run
// for that long, on the browser's fake clock.
func browser(t *testing.T, span time.Duration) func(sys *actor.System) string {
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("STAGECOACH_REQUIRE_BROWSER") == "" {
		t.Skip("no chromium on PATH; .ci/browser installs it")
	}
	require.NoError(t, err)
	return func(sys *actor.System) string {
		mux := http.NewServeMux()
		mux.Handle("/debug/stagecoach/", page.Handler(sys, page.Config{}))
		mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the page asked for %v", r.URL) })
		server := httptest.NewServer(mux)
		defer server.Close()
		profile, err := os.MkdirTemp("", "chromium") //nolint:usetesting // Its helpers may still write there as the test ends.
		require.NoError(t, err)
		defer os.RemoveAll(profile)

		args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
			"--disable-component-update --disable-sync --dump-dom --virtual-time-budget=" + strconv.Itoa(int(span.Milliseconds())))
		if os.Geteuid() == 0 {
			args = append(args, "--no-sandbox") // it refuses to start as root otherwise
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		out, err := exec.CommandContext(ctx, path, append(args, "--user-data-dir="+profile, server.URL+"/debug/stagecoach/")...).Output()
		require.NoError(t, err)
		return string(out)
	}
}

func spawn(t *testing.T, parent actor.Parent, name string, receive actor.Receive[int]) actor.Ref[int] {
	ref, err := actor.Spawn(parent, actor.Spec{Name: name, Mailbox: 2}, func(*actor.Context[int]) (actor.Receive[int], error) { return receive, nil })
	require.NoError(t, err)
	return ref
}

func hang(ctx context.Context, _ int) error {
	<-ctx.Done()
	return nil
}

func TestABrowserShowsTroubleAndKeepsNamesAsText(t *testing.T) {
	const markup = `<img src=/x onerror=alert(1)>`
	render, sys := browser(t, 65*time.Second), actortest.NewSystem(t) // a chart needs three polls, which a slow machine spaces by up to 30 s
	defer sys.Stop(t.Context())                                       //nolint:errcheck // The system's clean-up checks it.
	crasher := spawn(t, sys, "name"+markup, func(context.Context, int) error { return errors.New("crash" + markup) })
	require.NoError(t, crasher.Send(t.Context(), 0))

	charge := dispatch.NewMethod[int, int](dispatch.Protocol{Name: "Bank"}, "charge"+markup)
	service, err := dispatch.Pool(sys, dispatch.Spec{Handlers: 1, Queue: 3},
		charge.Handle(func(ctx context.Context, n int) (int, error) { return n, hang(ctx, n) }))
	require.NoError(t, err)
	_, err = conn.Listen(sys, "127.0.0.1:0", conn.ServerConfig{}, service)
	require.NoError(t, err)
	for range 4 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		go charge.Call(ctx, service, 0) //nolint:errcheck // It never ends.
		time.Sleep(inspect.StuckAfter / 3)
	}

	document := render(sys)
	const text = "&lt;img src=/x onerror=alert(1)&gt;"
	for _, want := range []string{
		"<title>2 problems", "3 calls in the normal lane", " on Bank.charge" + text, "1 stuck", "queue full",
		">name" + text, ">crash" + text, "1 restart", "Listener", "Responders", "<polyline",
	} {
		assert.Contains(t, document, want)
	}
	assert.NotRegexp(t, `>[^<]*<img`, document)
}

func TestABrowserFindsOneFullMailboxAmongAHundredThousandActors(t *testing.T) {
	render, sys := browser(t, 2500*time.Millisecond), actortest.NewSystem(t)
	defer sys.Stop(t.Context()) //nolint:errcheck // The system's clean-up checks it.
	crowd, err := actor.Supervise(sys, actor.Spec{Name: "crowd", Children: actor.Policy{Strategy: actor.Dynamic}})
	require.NoError(t, err)
	for range crowdSize {
		spawn(t, crowd, "user#", hang)
	}
	needle := spawn(t, crowd, "needle", hang)
	for range 3 {
		require.NoError(t, needle.Send(t.Context(), 0))
	}

	document := render(sys)
	assert.Contains(t, document, "<code>/crowd/needle</code>")
	assert.Regexp(t, `and [\d,]+ more; filter`, document)
	assert.Less(t, strings.Count(document, "<"), 2000, "the document stays small")
}
