package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/bridge"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

// session is one run of a command: its streams, and the flags that commands share.
type session struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	sys            *actor.System

	json, tls, plaintext               bool
	ca, cert, certKey, host, tokenFlag string
	timeout                            time.Duration
	attempts                           int
}

func (s *session) securityFlags(flags *flag.FlagSet, ca, token string) {
	flags.BoolVar(&s.plaintext, "plaintext", false, "allow connections without TLS beyond loopback")
	flags.StringVar(&s.ca, "ca", "", "PEM `file` of the authorities that "+ca)
	flags.StringVar(&s.cert, "cert", "", "PEM `file` of this side's certificate; turns TLS on")
	flags.StringVar(&s.certKey, "cert-key", "", "PEM `file` of its private key (default the -cert file)")
	flags.StringVar(&s.tokenFlag, "token", "", "`credential` "+token+" (default $STAGECOACH_TOKEN, which ps does not show)")
}

func (s *session) clientFlags(flags *flag.FlagSet) {
	s.securityFlags(flags, "vouch for the server; turns TLS on", "to present")
	flags.BoolVar(&s.tls, "tls", false, "use TLS, and trust the system's authorities")
	flags.StringVar(&s.host, "server-name", "", "`name` to expect in the server's certificate; turns TLS on")
	flags.BoolVar(&s.json, "json", false, "print JSON, one value a line")
	flags.DurationVar(&s.timeout, "timeout", 10*time.Second, "time limit of each call, and of opening a stream")
}

func (s *session) token() string { return cmp.Or(s.tokenFlag, os.Getenv("STAGECOACH_TOKEN")) }

// tlsConfig returns nil if no flag asks for TLS. -ca is in its RootCAs.
func (s *session) tlsConfig() (*tls.Config, error) {
	if !s.tls && s.ca+s.cert+s.certKey+s.host == "" {
		return nil, nil
	}
	config := &tls.Config{ServerName: s.host}
	if s.ca != "" {
		pem, err := os.ReadFile(s.ca)
		if err != nil {
			return nil, usagef("-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, usagef("-ca: %s holds no PEM certificate", s.ca)
		}
	}
	if s.cert+s.certKey != "" {
		pair, err := tls.LoadX509KeyPair(s.cert, cmp.Or(s.certKey, s.cert))
		if err != nil {
			return nil, usagef("-cert and -cert-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (s *session) clientConfig() (cfg conn.ClientConfig, err error) {
	if s.timeout <= 0 {
		return cfg, usagef("-timeout must be positive")
	}
	cfg = conn.ClientConfig{Plaintext: s.plaintext, Attempts: s.attempts}
	if token := s.token(); token != "" {
		cfg.Token = func(context.Context) (string, error) { return token, nil }
	}
	cfg.TLS, err = s.tlsConfig()
	return cfg, err
}

// checkAddress names a mistake of pasting, which would otherwise read as an unknown host.
func checkAddress(address string) error {
	if strings.TrimSpace(address) != address {
		return usagef("the address %q has spaces around it; remove them", address)
	}
	return nil
}

func (s *session) connect(address string) (p dispatch.Target, err error) {
	if err := checkAddress(address); err != nil {
		return nil, err
	}
	cfg, err := s.clientConfig()
	if err != nil {
		return nil, err
	}
	if strings.Contains(address, "://") && !strings.HasPrefix(address, "unix:") {
		p, err = registry.Lookup(s.sys, address, registry.Config{Client: cfg, Balance: registry.ByKey}, zookeeper.Config{})
	} else {
		p, err = conn.Dial(s.sys, address, cfg)
	}
	if err != nil {
		return nil, usageError{err}
	}
	return p, nil
}

// ask makes one call within -timeout.
func ask[Req, Res any](ctx context.Context, s *session, m dispatch.Method[Req, Res], target dispatch.Target, req Req) (Res, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return m.Call(ctx, target, req)
}

// notRun marks the failure of a step that comes before the user's call.
func notRun(step string, err error) error {
	if e, ok := errors.AsType[*dispatch.Error](err); ok {
		err = bridge.WithOutcome(e, dispatch.NotRun)
	}
	return fmt.Errorf("%s: %w", step, err)
}
