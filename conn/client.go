package conn

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/internal/client"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/dispatch"
)

// Client is a dispatch.Target for the services of one server, and is safe for any
// goroutine. It connects on first use and again whenever it must. Shutdown lets
// the calls in flight finish and waits until its sends are handled; Stop drops them.
type Client struct {
	actor.Handle
	client *client.Client
}

// Dial returns a client for "host:port" or "unix:path". It does not connect yet,
// so the server need not be up.
func Dial(parent actor.Parent, address string, cfg ClientConfig) (*Client, error) {
	ownDialer := cfg.Dialer != nil // only its connections can tell where it leads
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	to := client.Address{Given: address, Host: "localhost"}
	to.Network, to.Dial, err = parseAddress(address)
	if err != nil {
		return nil, err
	}
	if to.Network == "tcp" {
		to.Host = hostOf(to.Dial)
	}
	switch {
	case cfg.TLS == nil && !cfg.Plaintext && !cfg.Wire.Confidential() && !ownDialer && !isLocalHost(to.Host):
		return nil, socket.PlaintextError(address, "ClientConfig")
	case cfg.TLS == nil || cfg.TLS.ServerName != "":
	case to.Network == "tcp" && to.Host != "":
		cfg.TLS = cfg.TLS.Clone()
		cfg.TLS.ServerName = to.Host
	case !cfg.TLS.InsecureSkipVerify:
		return nil, fmt.Errorf("conn: %q has no host name to check the server's certificate against; set ClientConfig.TLS.ServerName", address)
	}
	c, err := client.Start(parent, to, client.Config(cfg))
	if err != nil {
		return nil, err
	}
	return &Client{c.Handle, c}, nil
}

// hostOf leaves out an IPv6 zone, which is no part of a host's name.
func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // parseAddress has checked it
	host, _, _ = strings.Cut(host, "%")
	return host
}

func isLocalHost(host string) bool {
	ip := net.ParseIP(host)
	return host == "" || strings.EqualFold(host, "localhost") || ip.IsLoopback() || ip.IsUnspecified()
}

// Address returns the address that was given to Dial.
func (c *Client) Address() string { return c.client.Address() }

// Do implements dispatch.Target.
func (c *Client) Do(ctx context.Context, call *dispatch.Call) error {
	if err := c.client.Do(ctx, call); err != nil {
		return err
	}
	return nil
}
