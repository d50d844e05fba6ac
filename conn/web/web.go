// Package web serves the methods of a [conn.Server] over HTTP: to gRPC clients in any
// language, to browsers and to curl. Nothing is generated.
//
// A call passes the server's own hooks, budget and queues, and its handler sees the
// real peer. docs/web.md has the headers, the codes and the limits.
//
// # Files
//
// In the order that a request meets them:
//
//	web.go origin.go          routing, and which pages may call
//	protocol.go               gRPC, gRPC-Web and Connect, by way of package connect
//	request.go                who calls what, from the headers
//	call.go                   one call or stream, from admission to its end
//	body.go json.go           reading messages within the budget; converting them
//	response.go errors.go     writing messages and errors
//	health.go reflection.go   gRPC's own services
package web

import (
	"context"
	"net/http"
	"runtime"

	"connectrpc.com/grpcreflect"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/internal/server"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Handler serves each method of s at /<protocol name>/<method>, over gRPC, gRPC-Web
// and Connect. gRPC needs HTTP/2, which an http.Server without TLS speaks only if its
// Protocols say so.
//
// A page on another origin can call nothing, unless its origin is among those given,
// such as "https://app.example.com". Handler panics if one is not of that form.
func Handler(s *conn.Server, origins ...string) http.Handler {
	inner := server.Of(s)
	return &handler{inner, newOrigins(origins), newProtocols(inner.Buffers()), newMappings(), newHealth()}
}

// handler never changes, so any goroutine may use it.
type handler struct {
	server    *server.Server
	origins   origins
	protocols protocols
	mappings  mappings
	health    map[string]http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	growStack()
	if done := h.origins.screen(w, r); done {
		return
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		writeRefusal(w, http.StatusMethodNotAllowed, dispatch.Invalid, "a call is a POST to /<protocol>/<method>")
		return
	}
	format, known := formatOf(r)
	if !known {
		writeRefusal(w, http.StatusUnsupportedMediaType, dispatch.Invalid,
			"send the header Content-Type: application/json, or use a gRPC, gRPC-Web or Connect client")
		return
	}

	c := newCall(h, w, r, format)
	defer c.end()
	r = r.WithContext(context.WithValue(r.Context(), callKey{}, c))
	switch protocol := c.route.Protocol; {
	case protocol == healthService && h.health[c.route.Method] != nil && !h.server.Offers(protocol):
		h.health[c.route.Method].ServeHTTP(w, r)
	case protocol == grpcreflect.ReflectV1ServiceName || protocol == grpcreflect.ReflectV1AlphaServiceName:
		serveReflection(h.server, w, r)
	default:
		h.protocols.serve(c, r)
	}
}

// growStack grows a new goroutine's stack in one step, while it has few frames to move.
// HTTP/2 starts one for each request, and growing it midway took a tenth of a call's time.
//
//go:noinline
func growStack() {
	var frame [10 << 10]byte
	runtime.KeepAlive(&frame)
}
