// Package naming says what names, addresses and URLs look like.
package naming

import (
	"fmt"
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
	return choose(host, port, own)
}

// choose takes the only IPv4 address that others could reach, or else the only
// IPv6 one. Among several it does not guess.
func choose(wildcard, port string, own []netip.Addr) (string, error) {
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
	if len(v4) == 0 {
		v4 = v6
	}
	listening := net.JoinHostPort(wildcard, port)
	switch len(v4) {
	case 0:
		return "", Invalid("%s is a wildcard, and this machine has no address that others can reach; listen on 127.0.0.1:%s", listening, port)
	case 1:
		return v4[0], nil
	}
	return "", Invalid("%s is a wildcard; bind the one of %s that consumers can reach", listening, strings.Join(v4, ", "))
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

// URL is scheme://host:port,host:port/segment/segment.
type URL struct {
	Scheme string
	Hosts  []string
	Path   []string
}

// Parse reads a URL, and gives defaultPort to each host that has none.
func Parse(url, defaultPort string) (u URL, err error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(url), "://")
	switch {
	case strings.Contains(url, "@"): // not quoted, since it may hold a password
		return u, Invalid("a URL takes no user or password; put them in the configuration")
	case strings.ContainsAny(url, "?#"): // nor is this
		return u, Invalid("a URL takes no query or fragment; put settings in the configuration")
	case !ok || !isWord(scheme):
		return u, Invalid("%.100q is not a URL; write one like %s://host:port/name", url, Scheme)
	}
	u.Scheme = strings.ToLower(scheme)
	hosts, path, _ := strings.Cut(rest, "/")
	for address := range strings.SplitSeq(hosts, ",") {
		address = unescapeZone(strings.TrimSpace(address))
		if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
			address += ":" + defaultPort
		}
		if host, _, err := SplitAddress(address); err != nil {
			return u, err
		} else if host == "" {
			return u, Invalid("%.100q lacks a host; write one, such as localhost", url)
		}
		u.Hosts = append(u.Hosts, address)
	}
	u.Path = strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for _, segment := range u.Path {
		if err := CheckName(segment); err != nil {
			return u, err
		}
	}
	return u, nil
}

// unescapeZone reads the "%25" that starts an IPv6 zone in a URL. A bare "%", as people
// also write it, stays as it is.
func unescapeZone(address string) string {
	if strings.Contains(address, "%25]") { // a bare one, before the zone "25"
		return address
	}
	return strings.Replace(address, "%25", "%", 1)
}

// Split divides the URL of a name into that of its registry, and the name.
func Split(url string) (registry, name string, err error) {
	u, err := Parse(url, "1") // the port is not used
	if err != nil {
		return "", "", err
	}
	if len(u.Path) == 0 {
		return "", "", Invalid("%.100q lacks a name; add one, as in /HelloService", url)
	}
	name = u.Path[len(u.Path)-1]
	return url[:strings.LastIndex(url, "/"+name)], name, nil
}

// ProviderURL returns the URL of one provider of name.
func ProviderURL(name, address string) string {
	return fmt.Sprintf("%s://%s/%s", Scheme, strings.Replace(address, "%", "%25", 1), name)
}
