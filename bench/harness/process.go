package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// childVariable marks a child process. Its value is the folder of the child's round.
const childVariable = "STAGECOACH_BENCH_CHILD"

// Scratch returns an empty folder that the processes of a round share. It is removed after the round.
func Scratch() string { return os.Getenv(childVariable) }

// job tells a child process which entry to run, and on which side.
type job struct {
	Suite, Workload, Peer string
	Server                bool
	Arg                   string
	Time                  time.Duration
	Shrink                int
	Profile               string
}

// command asks a server process about itself.
type command int

const (
	beginMeasuring command = iota
	endMeasuring
	reportMemory
)

// answer is a child's reply to its job or to a command.
type answer struct {
	Error    string
	Values   Values
	Endpoint Endpoint
	Usage    Usage
	Memory   Memory
}

// process is a child that speaks JSON on its standard input and output.
// It exits when its input closes, so it cannot outlive its parent.
type process struct {
	cmd *exec.Cmd
	in  *json.Encoder
	out *json.Decoder
}

func startProcess(ctx context.Context, scratch string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), childVariable+"="+scratch)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &process{cmd: cmd, in: json.NewEncoder(in), out: json.NewDecoder(out)}, cmd.Start()
}

func (p *process) ask(request any) (answer, error) {
	var a answer
	err := p.in.Encode(request)
	if err == nil {
		err = p.out.Decode(&a)
	}
	if err != nil {
		return a, fmt.Errorf("child process ended without an answer: %w", err)
	}
	if a.Error != "" {
		return a, errors.New(a.Error)
	}
	return a, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	_ = p.cmd.Wait()         // reports the kill
}
