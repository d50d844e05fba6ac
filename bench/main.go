// Command bench measures Stagecoach beside other RPC and actor libraries.
//
// Each suite is a file or a package that registers itself with the harness.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	_ "github.com/stagecoach/stagecoach/bench/actors"
	_ "github.com/stagecoach/stagecoach/bench/cluster"
	_ "github.com/stagecoach/stagecoach/bench/echo"
	_ "github.com/stagecoach/stagecoach/bench/failover"
	_ "github.com/stagecoach/stagecoach/bench/features"
	_ "github.com/stagecoach/stagecoach/bench/hadoop"
	"github.com/stagecoach/stagecoach/bench/harness"
	_ "github.com/stagecoach/stagecoach/bench/observe"
	_ "github.com/stagecoach/stagecoach/bench/overload"
	_ "github.com/stagecoach/stagecoach/bench/web"
)

func main() {
	harness.RunIfChild()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	o := harness.Options{Suites: []string{"rpc"}}
	listFlag(&o.Suites, "suite", "suites to run: "+strings.Join(harness.SuiteNames(), ", ")+" or all (default rpc)")
	listFlag(&o.Only, "only", "workloads to run, such as 64x64B (default all)")
	listFlag(&o.Peers, "peers", "libraries to run, such as stagecoach,grpc-go (default all)")
	flag.IntVar(&o.Rounds, "rounds", 5, "rounds to take the median of")
	flag.DurationVar(&o.Time, "time", 500*time.Millisecond, "measured time of a round, after a warm-up of a fifth of it")
	flag.StringVar(&o.Profile, "profile", "", "`directory` for CPU and allocation profiles of every process")
	asJSON := flag.Bool("json", false, "print JSON, with every round's figures")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: see -help", flag.Arg(0))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	rep := newReport(o)
	err := harness.Run(ctx, o, func(r harness.Result) {
		if !*asJSON {
			if rep.Results == nil {
				fmt.Println(rep.heading())
			}
			fmt.Print("\n", r.Table())
		}
		rep.Results = append(rep.Results, r)
	})
	if *asJSON && rep.Results != nil {
		out := json.NewEncoder(os.Stdout)
		out.SetIndent("", "  ")
		err = errors.Join(err, out.Encode(rep))
	}
	return err
}

func listFlag(list *[]string, name, usage string) {
	flag.Func(name, "comma-separated `list` of "+usage, func(s string) error {
		*list = strings.Split(s, ",")
		return nil
	})
}

// report is the results and the conditions that they hold under.
type report struct {
	Go       string            `json:"go"`
	Platform string            `json:"platform"`
	Procs    int               `json:"gomaxprocs"`
	GOGC     string            `json:"gogc"`
	Rounds   int               `json:"rounds"`
	Time     string            `json:"time"`
	Modules  map[string]string `json:"modules"`
	Results  []harness.Result  `json:"results"`
}

func newReport(o harness.Options) report {
	modules := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range info.Deps {
			modules[m.Path] = m.Version
		}
	}
	return report{
		Go:       runtime.Version(),
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Procs:    runtime.GOMAXPROCS(0),
		GOGC:     cmp.Or(os.Getenv("GOGC"), "100"),
		Rounds:   o.Rounds,
		Time:     o.Time.String(),
		Modules:  modules,
	}
}

func (r report) heading() string {
	return fmt.Sprintf("%s %s, GOMAXPROCS=%d, GOGC=%s; medians of %d rounds of %s.\n"+
		"CPU and allocations are per operation. The client's include the caller's own context (ctx).",
		r.Go, r.Platform, r.Procs, r.GOGC, r.Rounds, r.Time)
}
