package hadoop

import (
	"os"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/bench/realm"
	"github.com/stagecoach/stagecoach/conn/hadoop"
)

func secured() harness.Workload {
	entries := []harness.Entry{harness.Served(harness.Subject, serveSecured, runSecuredStagecoach)}
	if hasJava() {
		entries = append(entries, harness.Entry{Peer: java, Run: runSecuredHadoop})
	}
	return harness.Workload{
		Name: "auth-conf", About: "64 callers, 64 B, Hadoop's protobuf engine, Kerberos with AES-256; it needs MIT Kerberos",
		Columns: []harness.Metric{harness.Rate, harness.P50, harness.P99, harness.ServerCPU},
		Targets: []harness.Target{harness.Faster(4, java)},
		Entries: realm.Around(entries...),
	}
}

func serveSecured() (harness.Endpoint, error) {
	security, err := realm.ServerSecurity()
	if err != nil {
		return harness.Endpoint{}, err
	}
	return serveOn(hadoop.Wire{Security: security})
}

func runSecuredStagecoach(r *harness.Round, server *harness.Server) error {
	security, err := realm.ClientSecurity()
	if err != nil {
		return err
	}
	return underOurClient(r, server.Addr, hadoop.Wire{Security: security})
}

func runSecuredHadoop(r *harness.Round) error {
	as := func(principal, keytabVariable string) []string {
		return []string{
			"-Djava.security.krb5.conf=" + os.Getenv(realm.ConfigVariable), "-Dhadoop.rpc.protection=privacy",
			"-Dprincipal=" + principal, "-Dkeytab=" + os.Getenv(keytabVariable),
		}
	}
	return runJavaPair(r, as(realm.Server, realm.ServerKeytabVariable), as(realm.Client, realm.ClientKeytabVariable))
}
