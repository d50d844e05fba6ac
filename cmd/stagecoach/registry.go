package main

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

func defineRegistry(s *session, flags *flag.FlagSet) work {
	s.securityFlags(flags, "vouch for clients; every client then needs a certificate", "that every client must present")
	address := flags.String("listen", "127.0.0.1:"+registry.DefaultPort, "`address` to listen on")
	return func(ctx context.Context, _ []string) error {
		if err := checkAddress(*address); err != nil {
			return err
		}
		cfg, err := s.serverConfig()
		if err != nil {
			return err
		}
		service, err := registry.Host(s.sys, registry.HostConfig{})
		if err != nil {
			return err
		}
		server, err := conn.Listen(s.sys, *address, cfg, service)
		if err != nil {
			return err
		}
		fmt.Fprintln(s.stdout, "listening on", server.Addr())
		select {
		case <-ctx.Done():
			return nil // there is nothing to drain: providers bind again
		case <-server.Done():
			return server.Err()
		}
	}
}

func (s *session) serverConfig() (cfg conn.ServerConfig, err error) {
	if s.ca != "" && s.cert == "" {
		return cfg, usagef("-ca needs -cert, the registry's own certificate")
	}
	cfg.Plaintext = s.plaintext
	cfg.TLS, err = s.tlsConfig()
	if err != nil {
		return cfg, err
	}
	if cfg.TLS != nil && cfg.TLS.RootCAs != nil {
		cfg.TLS.ClientCAs, cfg.TLS.ClientAuth = cfg.TLS.RootCAs, tls.RequireAndVerifyClientCert
	}
	if want := s.token(); want != "" {
		cfg.Authenticate = func(_ context.Context, _ dispatch.Peer, token string) (string, error) {
			if subtle.ConstantTimeCompare([]byte(token), []byte(want)) == 0 {
				return "", errors.New("the token is missing or wrong")
			}
			return "token", nil
		}
	}
	return cfg, nil
}

func defineNames(s *session, flags *flag.FlagSet) work {
	s.clientFlags(flags)
	return func(ctx context.Context, operands []string) error { return s.listNames(ctx, operands[0]) }
}

func (s *session) listNames(ctx context.Context, url string) error {
	if err := checkAddress(url); err != nil {
		return err
	}
	cfg, err := s.clientConfig()
	if err != nil {
		return err
	}
	if !strings.Contains(url, "://") {
		url = "stagecoach://" + url
	}
	reg, err := registry.Open(s.sys, url, cfg, zookeeper.Config{})
	if err != nil {
		return usageError{err}
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	names, err := reg.List(ctx)
	if err != nil {
		return err
	}
	if s.json {
		listed := make(map[string][]string) // never null
		maps.Copy(listed, names)
		return s.printJSON(listed)
	}
	var t table
	for _, name := range slices.Sorted(maps.Keys(names)) {
		t.add(name, strings.Join(names[name], " "))
	}
	return s.printLines(t.lines())
}
