package features

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stagecoach/stagecoach/bench/echo"
	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/dispatch"
)

const module = "github.com/stagecoach/stagecoach"

// A command is one use of the command line, on a server of its own.
type command struct {
	name  string
	start starter
	way   way[dispatch.Target]
	args  string // with ADDR for the server's address
	// If there is an input, the answer must be the same. Or else it must contain shows.
	input func(*harness.Round) any
	shows string
}

func (c command) metric() harness.Metric {
	return harness.Cost(strings.ReplaceAll(c.name, " ", "")+"_ms", c.name+" ms")
}

func commandWorkload() harness.Workload {
	orders, call := echoPool(inCBOR.echo), "call ADDR Echo.echo -"
	commands := []command{
		{name: "health", start: orders, way: overTCP, args: "health ADDR", shows: "serving"},
		{name: "list", start: orders, way: overTCP, args: "list ADDR", shows: "Echo"},
		{name: "tree", start: orders, way: overTCP, args: "tree ADDR -quick", shows: "Echo"},
		{name: "call 300B", start: orders, way: overTCP, args: call, input: inCBOR.input(small)},
		{name: "call 37kB", start: orders, way: overTCP, args: call, input: inCBOR.input(medium)},
		{name: "call 3MB", start: orders, way: overTCP, args: call, input: inCBOR.input(large)},
		{name: "json 3MB", start: echoPool(inJSON.echo), way: overTCP, args: call, input: inJSON.input(large)},
		{name: "protobuf 3MB", start: echoPool(inProtobuf.echo), way: overTCP, args: call, input: inProtobuf.input(large)},
		{name: "any 3MB", start: echoPool(inAny.echo), way: overTCP, args: call, input: inAny.input(large)},
		{name: "look-up", start: orders, way: byName, args: call, input: inCBOR.input(small)},
		{name: "durable", start: durable, way: overTCP, args: "call ADDR Durable.keep - -key ada", input: func(r *harness.Round) any {
			return echo.Payload(1, medium.bytes(r))
		}},
		{name: "stream", start: source, way: overTCP, args: "call ADDR Flow.feed 10000", shows: "\"\n\""},
		{name: "load", start: pool(echoNumber.Handle(same)), way: overTCP, args: "load ADDR Crowd.echo 7 -json", shows: `"Calls":10000,"Failed":0`},
	}
	w := harness.Workload{Name: "command", About: "the command line, from its start to its exit; a call echoes the order"}
	for _, c := range commands {
		w.Columns = append(w.Columns, c.metric())
	}
	w.Entries = []harness.Entry{{
		Peer: harness.Subject,
		Serve: func(name string) (harness.Endpoint, error) {
			c := commands[slices.IndexFunc(commands, func(c command) bool { return c.name == name })]
			return c.way.startAndOffer(c.start, small.size)
		},
		Run: func(r *harness.Round) error { return timeCommands(r, commands) },
	}}
	return w
}

func (e encoding[T]) input(l load) func(*harness.Round) any {
	return func(r *harness.Round) any { return e.from(newOrder(l.bytes(r))) }
}

func timeCommands(r *harness.Round, commands []command) error {
	root, err := output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module))
	if err != nil {
		return err
	}
	program := filepath.Join(harness.Scratch(), "stagecoach.exe") // Windows needs the suffix
	if _, err := output(exec.Command("go", "build", "-C", string(root), "-o", program, "./cmd/stagecoach")); err != nil {
		return err
	}
	for _, c := range commands {
		if err := c.time(r, program); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

func (c command) time(r *harness.Round, program string) error {
	server, err := r.StartServer(c.name)
	if err != nil {
		return err
	}
	defer server.Kill()
	args := strings.Fields(strings.Replace(c.args, "ADDR", server.Addr, 1))
	var input []byte
	if c.input != nil {
		if input, err = json.Marshal(c.input(r)); err != nil {
			return err
		}
	}
	var times harness.Histogram
	run := harness.Call(func(ctx context.Context) error {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Stdin = bytes.NewReader(input)
		start := time.Now()
		answer, err := output(cmd)
		times.Add(time.Since(start))
		if err != nil {
			return err
		}
		return c.check(input, answer)
	})
	for start := time.Now(); times.Count() == 0 || time.Since(start) < r.Time; {
		if err := run.Once(); err != nil {
			return err
		}
	}
	r.Set(c.metric(), harness.Millis(times.Quantile(0.5)))
	return nil
}

func (c command) check(input, answer []byte) error {
	var sent, got any
	switch {
	case !bytes.Contains(answer, []byte(c.shows)):
		return fmt.Errorf("the answer lacks %q", c.shows)
	case input == nil:
		return nil
	}
	err := errors.Join(json.Unmarshal(input, &sent), json.Unmarshal(answer, &got))
	if err == nil && !sameUntyped(got, sent) {
		return echo.ErrWrongReply
	}
	return err
}

func output(cmd *exec.Cmd) ([]byte, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return bytes.TrimSpace(out), err
}
