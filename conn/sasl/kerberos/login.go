// Package kerberos logs a client or a server in, for sasl.Config.Kerberos.
//
// It reads the files that KRB5_CONFIG lists, or /etc/krb5.conf, and reaches KDCs
// over TCP. Session keys are AES. A login serves any number of connections, and ends
// with its parent.
package kerberos

import (
	"fmt"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/sasl"
)

// Login is a principal and its credentials.
type Login struct {
	name     principal
	settings settings
	// One of these two paths is set. The file is read anew each time it is needed,
	// so keys may be rotated, and kinit run again.
	keytab, cache string
	store         actor.Ref[request]
}

// FromKeytab logs in with a key, as a server must. It gets tickets when a connection
// needs them, so a server never asks a KDC.
//
// In the name, _HOST stands for this machine, and the realm may be left out. An
// empty name stands for the keytab's first principal.
func FromKeytab(parent actor.Parent, name, path string) (*Login, error) {
	s, err := loadSettings()
	if err != nil {
		return nil, fmt.Errorf("kerberos: %w", err)
	}
	p, err := findInKeytab(path, name, s.defaultRealm)
	if err != nil {
		return nil, fmt.Errorf("kerberos: %w", err)
	}
	return start(parent, &Login{name: p, settings: s, keytab: path})
}

// FromCache logs a client in with the ticket that kinit has left in the file that
// KRB5CCNAME names, or in the default one. It renews that ticket for as long as the
// KDC allows.
func FromCache(parent actor.Parent) (*Login, error) {
	s, err := loadSettings()
	if err != nil {
		return nil, fmt.Errorf("kerberos: %w", err)
	}
	path, err := cachePath(s)
	if err != nil {
		return nil, fmt.Errorf("kerberos: %w", err)
	}
	p, _, err := readCache(path)
	if err != nil {
		return nil, fmt.Errorf("kerberos: %w", err)
	}
	return start(parent, &Login{name: p, settings: s, cache: path})
}

// Principal implements sasl.Kerberos.
func (l *Login) Principal() string { return l.name.String() }

// Initiate implements sasl.Kerberos. If the server's name has no realm, that is the
// one of its host in [domain_realm], or else the login's own.
func (l *Login) Initiate(server string) sasl.SecurityContext {
	p := parsePrincipal(server)
	if p.realm == "" {
		p.realm = l.settings.realmOf(p.host(), l.name.realm)
	}
	return &initiator{login: l, server: p}
}

// Accept implements sasl.Kerberos.
func (l *Login) Accept() sasl.SecurityContext { return &acceptor{login: l} }

// contain turns a panic into an error. gokrb5 has them for some damaged input.
func contain(err *error, what string) {
	if recover() != nil {
		*err = fmt.Errorf("%s is damaged", what)
	}
}
