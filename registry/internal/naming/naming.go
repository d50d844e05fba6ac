// Package naming says what names, addresses and URLs look like.
package naming

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/stagecoach/stagecoach/dispatch"
)

// Scheme starts the URL of the embedded registry, and of a provider.
const Scheme = "stagecoach"

const maxName = 255

// Invalid returns the error for bad input.
func Invalid(format string, args ...any) error {
	return dispatch.Errorf(dispatch.Invalid, dispatch.NotRun, "registry: "+format, args...)
}

func isWord(s string) bool {
	return s != "" && len(s) <= maxName && s[0] != '.' && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	})
}

// CheckName refuses what could not be one segment of a URL or of a node's path.
func CheckName(name string) error {
	if !isWord(name) {
		return Invalid("%.100q is not a name; use 1 to %d letters, digits, '-', '_' and, after the first, '.'", name, maxName)
	}
	return nil
}

// SplitAddress returns the host, which may be empty, and the port of an address.
func SplitAddress(address string) (host, port string, err error) {
	host, port, _ = net.SplitHostPort(address)
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 || len(port) > 5 || host != "" && !isWord(host) && !parseIP(host).IsValid() {
		return "", "", Invalid(`%.100q is not an address; write "host:port", with a port from 1 to 65535 and an IPv6 host in brackets`, address)
	}
	return host, port, nil
}

// parseIP returns the address that host is, less its IPv6 zone, or the zero Addr.
func parseIP(host string) netip.Addr {
	ip, _ := netip.ParseAddr(host)
	if ip.Zone() != "" && !isWord(ip.Zone()) {
		return netip.Addr{}
	}
	return ip.WithZone("").Unmap()
}

func isWildcard(host string) bool { return host == "" || parseIP(host).IsUnspecified() }

// IsLoopback reports whether "host:port" reaches only the machine that dials it.
func IsLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return strings.EqualFold(host, "localhost") || parseIP(host).IsLoopback()
}

// CheckBinding refuses a bad name, and an address that nobody could dial.
func CheckBinding(name, address string) error {
	host, _, err := SplitAddress(address)
	switch {
	case err != nil:
		return err
	case isWildcard(host):
		return Invalid("%s is a wildcard, which nobody can dial; bind an address that consumers can reach", address)
	}
	return CheckName(name)
}
