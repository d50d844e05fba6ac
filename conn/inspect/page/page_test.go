package page_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/conn/inspect/page"
)

func TestThePageIsReadOnlyAndLocalByDefault(t *testing.T) {
	sys := actortest.NewSystem(t)
	status := func(cfg page.Config, method, url, from string, headers ...string) int {
		r, w := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
		r.RemoteAddr = from
		for _, name := range headers {
			r.Header.Set(name, "192.0.2.1")
		}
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
	assert.Equal(t, 403, status(defaults, "GET", "http://localhost/snapshot.json", "127.0.0.1:9", "X-Forwarded-For"))
	anyone := page.Config{Allow: func(*http.Request) bool { return true }}
	assert.Equal(t, 200, status(anyone, "GET", "http://ops.example/", "192.0.2.1:9"))
}
