//go:build linux

package zktest

import (
	"os/exec"
	"syscall"
)

// dieWithParent leaves no server behind if the test panics or times out.
func dieWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
