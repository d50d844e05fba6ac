package features

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

const module = "github.com/stagecoach/stagecoach"

// A command is one use of the command line, after the server's address.
type command struct {
	name  string
	args  []string
	order load   // for standard input; the answer must be the same
	shows string // or else, what the answer must contain
}

func (c command) metric() harness.Metric {
	name := c.name + c.order.name
	return harness.Cost(name+"_ms", strings.TrimSpace(c.name+" "+c.order.name)+" ms")
}

func commandWorkload() harness.Workload {
	commands := []command{{name: "health", shows: "serving"}, {name: "list", shows: "Echo"}, {name: "tree", args: []string{"-quick"}, shows: "Echo"}}
	for _, l := range loads {
		commands = append(commands, command{name: "call", args: []string{"Echo.echo", "-"}, order: l})
	}
	w := harness.Workload{Name: "command", About: "the command line, from its start to its exit; a call echoes the order"}
	for _, c := range commands {
		w.Columns = append(w.Columns, c.metric())
	}
	w.Entries = []harness.Entry{{
		Peer: harness.Subject, Serve: way{start: pool(echoOrder.Handle(same))}.serve,
		Run: func(r *harness.Round) error { return timeCommands(r, commands) },
	}}
	return w
}

func timeCommands(r *harness.Round, commands []command) error {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	root, err := output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module))
	if err != nil {
		return err
	}
	program := filepath.Join(dir, "stagecoach.exe") // Windows needs the suffix
	if _, err := output(exec.Command("go", "build", "-C", string(root), "-o", program, "./cmd/stagecoach")); err != nil {
		return err
	}
	server, err := r.StartServer("0")
	for i := 0; i < len(commands) && err == nil; i++ {
		err = commands[i].time(r, program, server.Addr)
	}
	return err
}

func (c command) time(r *harness.Round, program, address string) error {
	sent := newOrder(c.order.bytes(r))
	input, err := json.Marshal(sent)
	if err != nil {
		return err
	}
	var times harness.Histogram
	run := harness.Call(func(ctx context.Context) error {
		cmd := exec.CommandContext(ctx, program, append([]string{c.name, address}, c.args...)...)
		cmd.Stdin = bytes.NewReader(input)
		start := time.Now()
		answer, err := output(cmd)
		times.Add(time.Since(start))
		if err != nil || c.shows != "" {
			return expect(bytes.Contains(answer, []byte(c.shows)), true, err)
		}
		var got order
		err = json.Unmarshal(answer, &got)
		return expect(sameOrder(got, sent), true, err)
	})
	for start := time.Now(); times.Count() == 0 || time.Since(start) < r.Time; {
		if err := run.Once(); err != nil {
			return fmt.Errorf("%s: %w", c.metric().Heading, err)
		}
	}
	r.Set(c.metric(), harness.Micros(times.Quantile(0.5))/1000)
	return nil
}

func output(cmd *exec.Cmd) ([]byte, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return bytes.TrimSpace(out), err
}
