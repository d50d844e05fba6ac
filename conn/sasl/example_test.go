package sasl_test

import (
	"context"
	"log"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/hbase"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/conn/sasl/kerberos"
	"github.com/stagecoach/stagecoach/dispatch"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleConfig_client() {
	sys := actor.NewSystem(actor.Config{})

	login, err := kerberos.FromCache(sys) // after kinit; or FromKeytab
	check(err)
	hdfs, err := conn.Dial(sys, "nn1.example.com:8020", conn.ClientConfig{Wire: hadoop.Wire{Security: sasl.Config{
		Kerberos:        login,
		ServerPrincipal: "nn/_HOST",
		Token:           hadoop.TokenFile("HDFS_DELEGATION_TOKEN", ""), // used if the job has one
	}}})
	check(err)

	check(hdfs.Shutdown(context.Background()))
}

func ExampleConfig_server() {
	sys := actor.NewSystem(actor.Config{})
	var service *dispatch.Service
	var tokens interface {
		Lookup(ctx context.Context, identifier []byte) (user string, password []byte, err error)
	}

	login, err := kerberos.FromKeytab(sys, "echo/_HOST", "/etc/security/echo.keytab")
	check(err)
	security := sasl.Config{
		Kerberos: login,
		Password: tokens.Lookup,
		MayActFor: func(peer dispatch.Peer, user string) bool {
			return peer.Identity == "gateway@EXAMPLE.COM" && user != "admin"
		},
	}
	_, err = conn.Listen(sys, ":9000", conn.ServerConfig{
		Wires: []conn.Wire{hadoop.Wire{Security: security}, hbase.Wire{Security: security}},
	}, service)
	check(err)
}
