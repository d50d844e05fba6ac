//go:build !linux

package zktest

import "os/exec"

func dieWithParent(*exec.Cmd) {}
