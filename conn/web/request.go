package web

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/proxied"
	"github.com/stagecoach/stagecoach/conn/internal/server"
	"github.com/stagecoach/stagecoach/dispatch"
)

// The headers that address a call.
const (
	keyHeader     = "Stagecoach-Key"
	serviceHeader = "Stagecoach-Service"
	versionHeader = "Stagecoach-Version"
	laneHeader    = "Stagecoach-Lane"
)

// header is r.Header.Get for a name that is already canonical.
func header(r *http.Request, name string) string {
	if values := r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// routeOf reads /<protocol>/<method>. The protocol's name may have slashes.
func routeOf(r *http.Request) codec.Route {
	path := strings.TrimPrefix(r.URL.Path, "/")
	slash := strings.LastIndexByte(path, '/')
	if slash < 0 {
		return codec.Route{Protocol: path}
	}
	return codec.Route{Protocol: path[:slash], Method: path[slash+1:]}
}

// callerOf says who sent r.
func callerOf(r *http.Request) server.Caller {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	caller := server.Caller{
		Addr: remoteAddr(r.RemoteAddr, local), ServerAddr: local, Name: r.RemoteAddr, TLS: r.TLS,
		Proxied: proxied.Request(r), Unwatched: r.ProtoMajor < 2,
	}
	if scheme, token, _ := strings.Cut(header(r, "Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		caller.Token = strings.TrimSpace(token)
	}
	return caller
}

// remoteAddr reads a caller's address. local is the other end of its connection, or nil.
func remoteAddr(remote string, local net.Addr) net.Addr {
	if addr, err := netip.ParseAddrPort(remote); err == nil {
		return net.TCPAddrFromAddrPort(addr)
	}
	addr := otherAddr{address: remote}
	if local != nil {
		addr.network = local.Network()
	}
	return addr
}

// otherAddr is an address that is not TCP's, such as that of a Unix socket.
type otherAddr struct{ network, address string }

func (a otherAddr) Network() string { return a.network }
func (a otherAddr) String() string  { return a.address }

// requestOf says what r asks of the method at route.
func requestOf(r *http.Request, route codec.Route) (request server.Request, _ *dispatch.Error) {
	request = server.Request{Route: route, Headers: ownHeaders(r.Header)}
	for _, name := range []string{keyHeader, serviceHeader, versionHeader, laneHeader} {
		if count := len(r.Header[name]); count > 1 {
			return request, invalid("the request has %d %s headers; a proxy must replace the header, and not add one", count, name)
		}
	}
	var err error
	request.Key, err = url.PathUnescape(header(r, keyHeader))
	if err != nil {
		return request, invalid("%s: %v; write a percent sign as %%25", keyHeader, err)
	}
	request.Route.Service, err = url.PathUnescape(header(r, serviceHeader))
	if err != nil {
		return request, invalid("%s: %v; write a percent sign as %%25", serviceHeader, err)
	}
	if version := header(r, versionHeader); version != "" {
		request.HasVersion = true
		request.Route.Version, err = strconv.Atoi(version)
		if err != nil {
			return request, invalid("%s is %.40q, which is not a whole number", versionHeader, version)
		}
	}
	if name := header(r, laneHeader); name != "" {
		i := slices.IndexFunc(lanes, func(lane dispatch.Lane) bool { return strings.EqualFold(lane.String(), name) })
		if i < 0 {
			return request, invalid("%s is %.40q; use one of %v", laneHeader, name, lanes)
		}
		request.Lane = &lanes[i]
	}
	return request, nil
}

var lanes = []dispatch.Lane{dispatch.Normal, dispatch.Priority, dispatch.Replication}

// ownHeaders returns those that are for the handler, by their names in lower case.
func ownHeaders(all http.Header) (own map[string]string) {
	for name, values := range all {
		if forTransport(name) {
			continue
		}
		if own == nil {
			own = make(map[string]string)
		}
		own[strings.ToLower(name)] = strings.Join(values, ",")
	}
	return own
}

// forTransport reports that a header is a credential, or says how the call travels.
func forTransport(name string) bool {
	switch name {
	case "Authorization", "Proxy-Authorization", "Accept", "Accept-Encoding", "Connection", "Content-Encoding", "Content-Length",
		"Content-Type", "Expect", "Host", "Te", "X-Grpc-Web", keyHeader, serviceHeader, versionHeader, laneHeader:
		return true
	}
	return strings.HasPrefix(name, "Grpc-") || strings.HasPrefix(name, "Connect-")
}
