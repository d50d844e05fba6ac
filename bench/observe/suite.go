// Package observe holds the suite that measures what it costs to look inside a server.
package observe

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn/inspect/page"
)

const closed = "page closed"

func init() {
	harness.Register("observe", func() []harness.Workload {
		pageEntries := func(idle int) []harness.Entry {
			return []harness.Entry{
				{Peer: harness.Subject, Serve: serve, Run: func(r *harness.Round) error { return withPage(r, idle, true) }},
				{Peer: closed, Serve: serve, Run: func(r *harness.Round) error { return withPage(r, idle, false) }},
			}
		}
		pageColumns := []harness.Metric{harness.Rate, harness.P99, pollCPU, pollPeriod, pageShare}
		return []harness.Workload{
			{
				Name: "counters", About: "64 callers, 64 B; the share of a CPU profile of client and server that counting takes",
				Columns: []harness.Metric{harness.Rate, profileSamples, countingShare},
				Entries: []harness.Entry{{Peer: harness.Subject, Run: counters}},
				Targets: []harness.Target{{Metric: countingShare, Bound: 3}},
			},
			{
				Name: "page", About: "64 callers, 64 B, with the page open and closed", Columns: pageColumns, Entries: pageEntries(0),
				Targets: []harness.Target{{Metric: pageShare, Bound: 5}, harness.Faster(0.95, closed)},
			},
			{
				Name: "page100k", About: "the same, beside 100,000 idle actors", Columns: pageColumns, Entries: pageEntries(100_000),
				Targets: []harness.Target{{Metric: pageShare, Bound: 5}},
			},
		}
	})
}

var load = echo.Setup{Callers: 64, Size: 64}

// serve starts an echo server, idle actors and the page, and returns both addresses.
func serve(idle string) (e harness.Endpoint, err error) {
	n, err := strconv.Atoi(idle)
	if err != nil {
		return e, err
	}
	for range n {
		if _, err := actor.Spawn(harness.System(), actor.Spec{Mailbox: 4}, func(*actor.Context[int]) (actor.Receive[int], error) {
			return func(context.Context, int) error { return nil }, nil
		}); err != nil {
			return e, err
		}
	}
	rpc, err := echo.Stagecoach.Serve(load, nil)
	if err != nil {
		return e, err
	}
	web, err := harness.Listen(func(l net.Listener) error { return http.Serve(l, page.Handler(harness.System(), page.Config{})) })
	return harness.Endpoint{Addr: rpc.Addr + " " + web.Addr}, err
}

// start returns the callers of a fresh server, and the address of its page.
func start(r *harness.Round, idle int) (calls []harness.Call, web string, err error) {
	server, err := r.StartServer(strconv.Itoa(idle))
	if err != nil {
		return nil, "", err
	}
	rpc, web, _ := strings.Cut(server.Addr, " ")
	calls, err = load.Connect(echo.Stagecoach, harness.Endpoint{Addr: rpc})
	return calls, web, err
}

// cpuPerCall is in microseconds, for both processes.
func cpuPerCall(r *harness.Round) float64 { return r.Get(harness.ClientCPU) + r.Get(harness.ServerCPU) }
