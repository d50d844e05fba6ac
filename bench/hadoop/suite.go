// Package hadoop measures Stagecoach on Hadoop's wire beside Hadoop's own client and
// server. Its tests run other projects' Go clients against Stagecoach.
package hadoop

//go:generate protoc --go_out=. --go_opt=paths=source_relative refresh.proto

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest/javapeer"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/dispatch"
)

const (
	java    = "hadoop"
	callers = 64
	size    = 64
)

// Refresh is Echo.java's method. As there, its messages are generated.
var Refresh = dispatch.NewMethod[*GenericRefreshRequestProto, *GenericRefreshResponseCollectionProto](
	dispatch.Protocol{Name: "echo.Echo", Version: 1, Codec: protobuf.Codec}, "refresh")

// These are of a server under Java's client.
var (
	javaRate   = harness.Gain("java_client_per_second", "Java client ops/s")
	javaCPU    = harness.Cost("java_client_server_cpu_us", "its server's CPU µs")
	javaMemory = harness.Cost("java_client_server_rss_mib", "its server's RSS MiB")
)

func init() { harness.Register("hadoop", suite) }

// hasJava needs Linux too, for the usage of other processes.
func hasJava() bool { return javapeer.Installed() && runtime.GOOS == "linux" }

func suite() []harness.Workload {
	w := harness.Workload{
		Name: "ipc", About: "64 callers, 64 B, Hadoop's protobuf engine",
		Columns: []harness.Metric{harness.Rate, harness.P50, harness.P99, harness.ServerCPU},
		Entries: []harness.Entry{harness.Served(harness.Subject, serve, runStagecoach)},
		Targets: []harness.Target{
			harness.Faster(5, java),
			{Metric: javaCPU, Bound: 0.5, Against: java},
			{Metric: javaMemory, Bound: 0.2, Against: java},
		},
	}
	if hasJava() {
		w.Columns = append(w.Columns, javaRate, javaCPU, javaMemory)
		w.Entries = append(w.Entries, harness.Entry{Peer: java, Run: runHadoop})
	} else {
		w.About += "; Java's figures need Linux and STAGECOACH_JARS"
	}
	return []harness.Workload{w, secured()}
}

func serve() (harness.Endpoint, error) { return serveOn(hadoop.Wire{}) }

func serveOn(wire hadoop.Wire) (harness.Endpoint, error) {
	return harness.OfferPool(conn.ServerConfig{Wires: []conn.Wire{wire}}, Refresh.Handle(
		func(_ context.Context, r *GenericRefreshRequestProto) (*GenericRefreshResponseCollectionProto, error) {
			return &GenericRefreshResponseCollectionProto{Responses: []*GenericRefreshResponseProto{{UserMessage: r.Identifier}}}, nil
		}))
}

func runStagecoach(r *harness.Round, server *harness.Server) error {
	if hasJava() { // first, so that the server's peak of memory is this load's
		if _, err := underJavaClient(r, server.Addr, server.Pid()); err != nil {
			return err
		}
	}
	return underOurClient(r, server.Addr, hadoop.Wire{})
}

func underOurClient(r *harness.Round, address string, wire hadoop.Wire) error {
	peer, err := conn.Dial(harness.System(), address, conn.ClientConfig{Wire: wire})
	if err != nil {
		return err
	}
	message := strings.Repeat("x", size)
	return r.Calls(slices.Repeat([]harness.Call{func(ctx context.Context) error {
		answer, err := Refresh.Call(ctx, peer, &GenericRefreshRequestProto{Identifier: &message})
		if err == nil && (len(answer.Responses) != 1 || answer.Responses[0].GetUserMessage() != message) {
			return errors.New("wrong echo")
		}
		return err
	}}, callers))
}

func runHadoop(r *harness.Round) error { return runJavaPair(r, nil, nil) }

// runJavaPair gives each JVM its options.
func runJavaPair(r *harness.Round, forServer, forClient []string) error {
	server, err := javapeer.Echo.Serve(append(forServer, "server", "0")...)
	if err != nil {
		return err
	}
	defer server.Close()
	l, err := underJavaClient(r, server.Addr, server.Pid(), forClient...)
	r.Set(harness.Rate, r.Get(javaRate))
	r.Set(harness.ServerCPU, r.Get(javaCPU))
	r.Set(harness.P50, harness.Micros(l.p50))
	r.Set(harness.P99, harness.Micros(l.p99))
	return err
}
