package naming

import (
	"fmt"
	"strings"
)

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
