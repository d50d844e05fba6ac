//go:build linux

package pgtest

import "syscall"

// attributes leave no server behind if the test panics or times out.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT} }
