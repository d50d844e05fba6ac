package javarpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/user"
	"path"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/codec"
	"github.com/stagecoach/stagecoach/conn/internal/mechanism"
	"github.com/stagecoach/stagecoach/conn/internal/socket"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/dispatch"
)

// This file is a client's side of Security.

const (
	anyHost       = "_HOST"
	lookupTimeout = 2 * time.Second
)

// Unproved returns the error of a client that cannot prove who it is, or whose server cannot.
func Unproved(format string, args ...any) *dispatch.Error {
	return dispatch.Errorf(dispatch.Unauthenticated, dispatch.NotRun, format, args...)
}

// NoFallback is the error of a client with credentials whose server has no use for them.
func NoFallback() error {
	return Unproved("the server has only SIMPLE authentication, and a client with Wire.Security does not fall back to that")
}

// StepError gives the error of a mechanism a code, unless it has one.
func StepError(err error) error {
	if _, coded := errors.AsType[*dispatch.Error](err); coded || err == nil {
		return err
	}
	return Unproved("%w", err)
}

// CheckHello refuses the credential of the native format.
func CheckHello(hello codec.Hello) error {
	if hello.Token != "" {
		return Unproved("this wire cannot carry ClientConfig.Token; use Wire.Security, or TLS client certificates")
	}
	return nil
}

// HeldToken returns the token for a new connection, or nil if Kerberos is to be used.
func (s Security) HeldToken(ctx context.Context) (*sasl.Token, error) {
	switch {
	case s.Token == nil && s.Kerberos == nil:
		return nil, Unproved("a client's sasl.Config needs Kerberos or Token")
	case s.Token == nil:
		return nil, nil
	}
	token, err := s.Token(ctx)
	switch {
	case err == nil:
		return &token, nil
	case errors.Is(err, sasl.ErrNoToken) && s.Kerberos != nil:
		return nil, nil
	}
	return nil, socket.CredentialError(fmt.Errorf("getting a delegation token: %w", err))
}

// User returns the name that a client gives after its proof, or none.
func (s Security) User(name string, p Proof) (string, error) {
	switch {
	case p.Result != nil && !p.ByToken:
		own := s.Kerberos.Principal()
		if name == "" || strings.HasPrefix(own, name+"@") {
			return own, nil
		}
	case p.Result == nil && name == "":
		u, err := user.Current()
		if err != nil {
			return "", Refuse("set Wire.User: %w", err)
		}
		return u.Username, nil
	}
	return name, nil
}

// ForOffer returns GSSAPI for a server that has named its principal, without the
// realm, if that is the one expected. Else any host could borrow another's name.
func (s Security) ForOffer(ctx context.Context, host, offered string) (mechanism.Mechanism, error) {
	if s.ServerPrincipal == "" {
		return nil, Unproved("set sasl.Config.ServerPrincipal; this server says that it is %.200q", offered)
	}
	pattern, realm, _ := strings.Cut(s.ServerPrincipal, "@")
	fits := func(host string) bool {
		matched, _ := path.Match(withHost(pattern, host), offered) // a bad pattern matches nothing
		return matched && !strings.ContainsAny(offered, `@\`)
	}
	expected := fits(host) || strings.Contains(pattern, anyHost) && fits(canonical(ctx, host))
	if !expected {
		return nil, Unproved("the server says that it is %.200q, and sasl.Config.ServerPrincipal expects %q", offered, withHost(pattern, host))
	}
	if realm != "" {
		offered += "@" + realm
	}
	return mechanism.GSSAPIClient(s.Kerberos.Initiate(offered), s.Levels()), nil
}

// ForHost returns GSSAPI for a server that does not name its principal.
func (s Security) ForHost(ctx context.Context, host string) (mechanism.Mechanism, error) {
	if s.ServerPrincipal == "" || strings.Contains(s.ServerPrincipal, "*") {
		return nil, Unproved(`set sasl.Config.ServerPrincipal to the server's name, without a *, such as "hbase/_HOST"`)
	}
	if strings.Contains(s.ServerPrincipal, anyHost) {
		host = canonical(ctx, host)
	}
	return mechanism.GSSAPIClient(s.Kerberos.Initiate(withHost(s.ServerPrincipal, host)), s.Levels()), nil
}

func withHost(principal, host string) string {
	return strings.ReplaceAll(principal, anyHost, strings.ToLower(strings.TrimSuffix(host, ".")))
}

// canonical completes an IP address or a short name by DNS, as Hadoop does. A full name
// stands as it is, or whoever forges DNS could choose the server that is expected.
func canonical(ctx context.Context, host string) string {
	_, err := netip.ParseAddr(host)
	full := err != nil && strings.Contains(host, ".")
	if full || host == "localhost" {
		return host
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupHost(ctx, host)
	if len(addresses) == 0 {
		return host
	}
	names, _ := net.DefaultResolver.LookupAddr(ctx, addresses[0])
	if len(names) == 0 {
		return host
	}
	return names[0]
}
