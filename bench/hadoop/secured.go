package hadoop

import (
	"os"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn/conntest/kdc"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/conn/sasl"
	"github.com/stagecoach/stagecoach/conn/sasl/kerberos"
)

func secured() harness.Workload {
	w := harness.Workload{
		Name: "auth-conf", About: "64 callers, 64 B, Hadoop's protobuf engine, Kerberos with AES-256",
		Columns: []harness.Metric{harness.Rate, harness.P50, harness.P99, harness.ServerCPU},
		Targets: []harness.Target{{Metric: harness.Rate, Bound: 4, Against: java}},
	}
	if !kdc.Installed() {
		w.About += "; it needs MIT Kerberos"
		return w
	}
	w.Entries = []harness.Entry{{Peer: harness.Subject, Serve: serveSecured, Run: inRealm(runSecuredStagecoach)}}
	if hasJava() {
		w.Entries = append(w.Entries, harness.Entry{Peer: java, Run: inRealm(runSecuredHadoop)})
	}
	return w
}

// inRealm gives a round a KDC of its own.
func inRealm(run func(*harness.Round, *kdc.KDC) error) func(*harness.Round) error {
	return func(r *harness.Round) error {
		dir, err := os.MkdirTemp("", "kdc")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		k, err := kdc.Start(dir)
		if err != nil {
			return err
		}
		defer k.Close()
		if err := os.Setenv("KRB5_CONFIG", k.Config()); err != nil {
			return err
		}
		return run(r, k)
	}
}

func serveSecured(keytab string) (harness.Endpoint, error) {
	sys := actor.NewSystem(actor.Config{})
	login, err := kerberos.FromKeytab(sys, "echo/localhost", keytab)
	if err != nil {
		return harness.Endpoint{}, err
	}
	return serveOn(sys, hadoop.Wire{Security: sasl.Config{Kerberos: login}})
}

func runSecuredStagecoach(r *harness.Round, k *kdc.KDC) error {
	server, err := r.StartServer(k.Keytab("echo"))
	if err != nil {
		return err
	}
	sys := actor.NewSystem(actor.Config{})
	login, err := kerberos.FromKeytab(sys, "alice", k.Keytab("alice"))
	if err != nil {
		return err
	}
	return underOurClient(r, sys, server.Addr, hadoop.Wire{Security: sasl.Config{Kerberos: login, ServerPrincipal: "echo/localhost"}})
}

func runSecuredHadoop(r *harness.Round, k *kdc.KDC) error {
	as := func(principal, keytab string) []string {
		return []string{"-Djava.security.krb5.conf=" + k.Config(), "-Dhadoop.rpc.protection=privacy", "-Dprincipal=" + principal, "-Dkeytab=" + keytab}
	}
	return runJavaPair(r, as("echo/localhost", k.Keytab("echo")), as("alice", k.Keytab("alice")))
}
