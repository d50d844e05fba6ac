package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/dispatch"
)

// origins is those of the pages that may call, beside the server's own.
type origins []string

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// newOrigins spells each as a browser does.
func newOrigins(given []string) (all origins) {
	for _, origin := range given {
		u, err := url.Parse(strings.TrimSuffix(strings.ToLower(origin), "/"))
		if err != nil || u.Scheme == "" || u.Host == "" || u.Path+u.RawQuery != "" || strings.Contains(u.Host, "*") {
			panic(fmt.Sprintf(`web: %q is not an origin; write a scheme and a host, as in "https://app.example.com"`, origin))
		}
		all = append(all, u.Scheme+"://"+strings.TrimSuffix(u.Host, defaultPorts[u.Scheme]))
	}
	return all
}

// screen answers a preflight, or a page that may not call, and reports whether it has.
func (all origins) screen(w http.ResponseWriter, r *http.Request) (done bool) {
	origin := header(r, "Origin")
	if !slices.Contains(all, origin) {
		if sameOrigin(r, origin) {
			return false
		}
		writeRefusal(w, http.StatusForbidden, dispatch.Denied, fmt.Sprintf("a page on %.200q may not call; pass its origin to web.Handler", origin))
		return true
	}

	answer := w.Header()
	answer.Add("Vary", "Origin")
	answer.Set("Access-Control-Allow-Origin", origin)
	if r.Method != http.MethodOptions {
		answer.Set("Access-Control-Expose-Headers", "*")
		return false
	}
	answer.Set("Access-Control-Allow-Methods", http.MethodPost)
	answer.Set("Access-Control-Allow-Headers", strings.Join(r.Header.Values("Access-Control-Request-Headers"), ","))
	answer.Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
	return true
}

var crossOrigin http.CrossOriginProtection

// sameOrigin reports that a request comes from no page, or from one of this server's.
func sameOrigin(r *http.Request, origin string) bool {
	return crossOrigin.Check(r) == nil && !rebindable(origin)
}

// rebindable reports that a page's host is a name that no certificate vouches for.
// Its owner could have pointed it at this server, to pass for the same origin.
func rebindable(origin string) bool {
	hostPort, plain := strings.CutPrefix(origin, "http://")
	if !plain {
		return false
	}
	host := (&url.URL{Host: hostPort}).Hostname()
	_, err := netip.ParseAddr(host)
	return err != nil && host != "localhost" && !strings.HasSuffix(host, ".localhost")
}
