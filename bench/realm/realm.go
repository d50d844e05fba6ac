// Package realm gives a round a Kerberos realm of its own, and the logins in it.
package realm

import (
	"errors"
	"os"
	"sync"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn/conntest/kdc"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/conn/sasl/kerberos"
)

// Server and Client are the principals of the two sides.
const (
	Server = "echo/localhost"
	Client = "alice"
)

// The variables that name the realm's files. Servers inherit them.
const (
	ConfigVariable       = "KRB5_CONFIG"
	ServerKeytabVariable = "KRB5_KTNAME"
	ClientKeytabVariable = "KRB5_CLIENT_KTNAME"
)

// Around returns the entries with a KDC beside each round, or none if MIT Kerberos is not installed.
func Around(entries ...harness.Entry) []harness.Entry {
	if !kdc.Installed() {
		return nil
	}
	for i, e := range entries {
		entries[i].Run = func(r *harness.Round) error {
			k, err := kdc.Start(harness.Scratch())
			if err != nil {
				return err
			}
			defer k.Close()
			err = errors.Join(
				os.Setenv(ConfigVariable, k.Config()),
				os.Setenv(ServerKeytabVariable, k.Keytab("echo")),
				os.Setenv(ClientKeytabVariable, k.Keytab(Client)))
			if err != nil {
				return err
			}
			return e.Run(r)
		}
	}
	return entries
}

// ServerSecurity returns the settings of a server. A process logs in once.
var ServerSecurity = login(Server, ServerKeytabVariable)

// ClientSecurity returns the settings of a client. A process logs in once.
var ClientSecurity = login(Client, ClientKeytabVariable)

func login(principal, keytabVariable string) func() (sasl.Config, error) {
	return sync.OnceValues(func() (sasl.Config, error) {
		login, err := kerberos.FromKeytab(harness.System(), principal, os.Getenv(keytabVariable))
		return sasl.Config{Kerberos: login, ServerPrincipal: Server}, err
	})
}
