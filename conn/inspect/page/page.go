// Package page serves a live, read-only view of a system to a browser.
//
//	http.Handle("/debug/stagecoach/", page.Handler(sys, page.Config{}))
//
// The page is the plain files in assets. Its script polls snapshot.json, which is
// an [inspect.Snapshot], and shows the verdict that the snapshot holds.
package page

import (
	"embed"
	"encoding/json"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/conn/internal/proxied"
)

//go:embed assets
var assets embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'"

// Config describes a page. The zero value works.
type Config struct {
	// Allow says who may see the page. By default that is a client with a verified
	// certificate, or one on loopback that also names the server by a loopback
	// address or as localhost, which keeps out other sites' scripts. A request with
	// a header such as X-Forwarded-For does not count as being on loopback.
	Allow func(*http.Request) bool
}

// Handler returns the page for the system that member is in. Mount it at any path
// that ends in a slash. It costs nothing while no browser has it open.
func Handler(member actor.Parent, cfg Config) http.Handler {
	if cfg.Allow == nil {
		cfg.Allow = trusted
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		_, file := path.Split(r.URL.Path)
		switch {
		case !cfg.Allow(r):
			http.Error(w, "This page answers only on loopback, and not through a proxy; set page.Config.Allow to change that.", http.StatusForbidden)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "This page is read-only.", http.StatusMethodNotAllowed)
		case file == "snapshot.json":
			serveSnapshot(w, r, member)
		case file == "":
			http.ServeFileFS(w, r, assets, "assets/page.html")
		default:
			http.ServeFileFS(w, r, assets, "assets/"+file)
		}
	})
}

func serveSnapshot(w http.ResponseWriter, r *http.Request, member actor.Parent) {
	snapshot, err := inspect.Take(r.Context(), member, inspect.Query{Match: r.URL.Query().Get("match")})
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(snapshot) // it fails only if the browser has left
}

func trusted(r *http.Request) bool {
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		return true
	}
	return loopback(r.RemoteAddr) && loopback(r.Host) && !proxied.Request(r)
}

func loopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}
