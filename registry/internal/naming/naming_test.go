package naming

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// routedSocket is a UDP socket that has been given a source address.
type routedSocket struct {
	net.Conn
	source string
}

func (s routedSocket) LocalAddr() net.Addr { return &net.UDPAddr{IP: net.ParseIP(s.source), Port: 1} }
func (routedSocket) Close() error          { return nil }

func TestWildcardBecomesAnAddressThatOthersCanReach(t *testing.T) {
	for _, c := range []struct{ wildcard, own, route, want, wantErr string }{
		{"::", "10.0.0.7 fe80::1 2001:db8::7", "", "10.0.0.7:80", ""},
		{"::", "169.254.0.1 2001:db8::7", "", "[2001:db8::7]:80", ""},
		{"0.0.0.0", "2001:db8::7", "", "", "no address that others can reach"},
		{"", "10.0.0.7 172.17.0.1", "", "", "the one of 10.0.0.7:80, 172.17.0.1:80"},
		{"", "172.17.0.1 10.0.0.7 192.168.122.1", "10.0.0.7", "10.0.0.7:80", ""},
		{"::", "fd00::1 2001:db8::7", "2001:db8::7", "[2001:db8::7]:80", ""},
	} {
		var own []netip.Addr
		for ip := range strings.FieldsSeq(c.own) {
			own = append(own, netip.MustParseAddr(ip))
		}
		got, err := choose(c.wildcard, "80", own, func(_ context.Context, network, address string) (net.Conn, error) {
			route, _ := netip.ParseAddr(c.route)
			if network != "udp" || !route.IsValid() || route.Is4() != netip.MustParseAddrPort(address).Addr().Is4() {
				return nil, errors.New("network is unreachable")
			}
			return routedSocket{source: c.route}, nil
		})
		assert.Equal(t, c.want, got)
		if c.wantErr != "" {
			assert.ErrorContains(t, err, c.wantErr)
		}
	}
}

func TestHostsWithoutAPortGetTheDefault(t *testing.T) {
	u, err := Parse("zk://a, b:1,[::1],[::1]:2/x/y/", "2181")
	require.NoError(t, err)
	assert.Equal(t, URL{"zk", []string{"a:2181", "b:1", "[::1]:2181", "[::1]:2"}, []string{"x", "y"}}, u)
}

func TestZonesSurviveAURL(t *testing.T) {
	for _, address := range []string{"[fe80::1%eth0]:1", "[fe80::1%eth0.7]:1", "[fe80::1%25]:1", "[fe80::1%251]:1"} {
		require.NoError(t, CheckBinding("Name", address))
		u, err := Parse(ProviderURL("Name", address), "2")
		require.NoError(t, err)
		assert.Equal(t, []string{address}, u.Hosts)
	}
	u, err := Parse("zk://[fe80::1%eth0],[fe80::1%25eth0]:1,[fe80::1%25]", "2")
	require.NoError(t, err)
	assert.Equal(t, []string{"[fe80::1%eth0]:2", "[fe80::1%eth0]:1", "[fe80::1%25]:2"}, u.Hosts)

	assert.True(t, IsLoopback("[::1%lo]:1"))
	assert.ErrorContains(t, CheckBinding("Name", "[::%lo]:1"), "wildcard")
	for _, address := range []string{"[fe80::1%]:1", "[fe80::1%a/b]:1", "[fe80::1%a,b]:1", "10.0.0.1%eth0:1"} {
		assert.ErrorContains(t, CheckBinding("Name", address), "is not an address")
	}
}
