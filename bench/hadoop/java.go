package hadoop

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn/conntest/javapeer"
)

const warmMillis = 8000

type latency struct{ p50, p99 time.Duration }

// underJavaClient runs Echo.java's benchmark, and records what it costs the server.
func underJavaClient(r *harness.Round, address string, pid int, options ...string) (l latency, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute+r.Time)
	defer cancel()
	host, port, _ := net.SplitHostPort(address)
	client, err := javapeer.Echo.Command(ctx, append(options, fmt.Sprint("-Dwarm=", r.Count(warmMillis)),
		"bench", host, port, fmt.Sprint(callers), fmt.Sprint(r.Time.Milliseconds()), fmt.Sprint(size))...)
	if err != nil {
		return l, err
	}
	pipe, err := client.StdoutPipe()
	if err != nil {
		return l, err
	}
	if err := client.Start(); err != nil {
		return l, err
	}
	defer func() { err = errors.Join(err, client.Wait()) }()

	var calls float64
	out := bufio.NewReader(pipe)
	_, warmErr := fmt.Fscanf(out, "MEASURING\n")
	before, beforeErr := usageOf(pid)
	_, runErr := fmt.Fscan(out, &calls, &l.p50, &l.p99)
	after, afterErr := usageOf(pid)
	if err := errors.Join(warmErr, beforeErr, runErr, afterErr); err != nil {
		return l, err
	}
	r.Set(javaRate, calls/r.Time.Seconds())
	r.Set(javaCPU, harness.Micros(after.cpu-before.cpu)/calls)
	r.Set(javaMemory, after.peakKiB/1024)
	return l, nil
}

type usage struct {
	cpu     time.Duration
	peakKiB float64 // resident
}

func usageOf(pid int) (u usage, err error) {
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err := errors.Join(statErr, statusErr); err != nil {
		return u, err
	}
	var user, system time.Duration // in hundredths of a second
	afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')'):]))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(afterName[12]+" "+afterName[13]+" "+peak, &user, &system, &u.peakKiB)
	u.cpu = (user + system) * 10 * time.Millisecond
	return u, err
}
