// Package proxied recognises HTTP requests whose address is that of a proxy, and so
// says nothing of where the caller is.
package proxied

import (
	"net/http"
	"slices"
)

var headers = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

// Request reports whether r has a header that proxies add.
func Request(r *http.Request) bool {
	return slices.ContainsFunc(headers, func(name string) bool { return r.Header[name] != nil })
}
