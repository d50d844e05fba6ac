// Package child runs a part of a test in a process of its own, which the test can
// kill or freeze.
package child

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const variable = "STAGECOACH_TEST_CHILD"

// Main is a TestMain. In a child it calls serve, which starts a server and returns
// its address, and then waits for the parent's end.
func Main(m *testing.M, serve func(args []string) (address string, err error)) {
	if os.Getenv(variable) == "" {
		os.Exit(m.Run())
	}
	address, err := serve(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(address)
	_, _ = io.Copy(io.Discard, os.Stdin) // any end will do
	os.Exit(0)
}

// Process is a running child.
type Process struct {
	Address string
	cmd     *exec.Cmd
}

// Start returns when the child serves. It is killed when the test ends.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	p := &Process{cmd: exec.Command(os.Args[0], args...)}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), variable+"=1"), t.Output()
	_, err := p.cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	out, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		t.Fatal("the child did not start: ", err)
	}
	p.Address = strings.TrimSpace(line)
	return p
}

// Signal sends the child a signal.
func (p *Process) Signal(s os.Signal) error { return p.cmd.Process.Signal(s) }

// Kill sends SIGKILL, and waits.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	_ = p.cmd.Wait()         // reports the kill
}
