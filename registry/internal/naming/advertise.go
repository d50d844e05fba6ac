package naming

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Advertise returns address, with this machine's own in place of a wildcard.
func Advertise(address string) (string, error) {
	host, port, err := SplitAddress(address)
	if err != nil || !isWildcard(host) {
		return address, err
	}
	own, err := ownAddresses()
	if err != nil {
		return "", Invalid("%s is a wildcard, and this machine's addresses are unknown: %w", address, err)
	}
	return choose(host, port, own, new(net.Dialer).DialContext)
}

// choose takes an IPv4 address that others could reach, or else an IPv6 one. Of several,
// it takes that of the default route, and so passes over a bridge for containers.
func choose(wildcard, port string, own []netip.Addr, dial dialFunc) (string, error) {
	var v4, v6 []string
	for _, ip := range own {
		switch address := net.JoinHostPort(ip.String(), port); {
		case !ip.IsGlobalUnicast():
		case ip.Is4():
			v4 = append(v4, address)
		case wildcard != "0.0.0.0":
			v6 = append(v6, address)
		}
	}
	// These two are reserved for documentation, so only a default route leads to them.
	choices, elsewhere := v4, "203.0.113.1:9"
	if len(v4) == 0 {
		choices, elsewhere = v6, "[2001:db8::1]:9"
	}
	listening := net.JoinHostPort(wildcard, port)
	switch len(choices) {
	case 0:
		return "", Invalid("%s is a wildcard, and this machine has no address that others can reach; listen on 127.0.0.1:%s", listening, port)
	case 1:
		return choices[0], nil
	}
	if routed := net.JoinHostPort(sourceOf(dial, elsewhere), port); slices.Contains(choices, routed) {
		return routed, nil
	}
	return "", Invalid("%s is a wildcard, and this machine has no default route; give the one of %s that others can reach", listening, strings.Join(choices, ", "))
}

// sourceOf returns the address from which this machine would send to another, or "".
// To connect a UDP socket sends nothing.
func sourceOf(dial dialFunc, destination string) string {
	socket, err := dial(context.Background(), "udp", destination)
	if err != nil {
		return ""
	}
	defer socket.Close()
	host, _, _ := net.SplitHostPort(socket.LocalAddr().String())
	return host
}

func ownAddresses() (own []netip.Addr, err error) {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagRunning == 0 || i.Flags&net.FlagLoopback != 0 {
			continue
		}
		addrs, err := i.Addrs()
		if err != nil {
			return nil, err
		}
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				own = append(own, prefix.Addr())
			}
		}
	}
	return own, err
}
