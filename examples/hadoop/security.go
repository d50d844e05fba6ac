package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hadoop/writable"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/conn/sasl/kerberos"
)

func serverSecurity(sys *actor.System, o options) (c sasl.Config, err error) {
	c.Protection = o.qop
	if o.token != "" {
		// Here a token's identifier is its owner, and all have one password. A real
		// server gives each token its own, and looks at its expiry.
		c.Password = func(_ context.Context, identifier []byte) (string, []byte, error) {
			in := writable.Input{Buf: identifier}
			owner := in.Text()
			return owner, []byte(o.token), in.Err
		}
	}
	if o.keytab != "" {
		c.Kerberos, err = kerberos.FromKeytab(sys, o.principal, o.keytab)
	}
	return c, err
}

// clientSecurity takes the job's delegation token if there is one, and else logs in.
func clientSecurity(sys *actor.System, o options) (c sasl.Config, err error) {
	c.Protection = cmp.Or(o.qop, sasl.Authentication|sasl.Integrity|sasl.Privacy)
	c.Token = hadoop.TokenFile("HDFS_DELEGATION_TOKEN", "")
	if _, err := c.Token(context.Background()); !errors.Is(err, sasl.ErrNoToken) {
		return c, err
	}
	c.ServerPrincipal = cmp.Or(o.principal, "*/_HOST")
	if o.keytab != "" {
		c.Kerberos, err = kerberos.FromKeytab(sys, "", o.keytab)
	} else {
		c.Kerberos, err = kerberos.FromCache(sys)
	}
	return c, err
}
