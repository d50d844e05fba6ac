//go:build unix

package main

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/internal/pgtest"
)

const asProgram = "STAGECOACH_TEST_BANK"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

func TestNodesAndClientsOnPostgres(t *testing.T) {
	url, err := pgtest.Start(t).NewSchema()
	require.NoError(t, err)
	program := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
		cmd.Env = append(os.Environ(), asProgram+"=1")
		return cmd
	}
	start := func() (*exec.Cmd, string) {
		cmd := program("-postgres", url)
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		line, err := bufio.NewReader(out).ReadString('\n')
		require.NoError(t, err)
		return cmd, strings.TrimSpace(strings.TrimPrefix(line, "serving at"))
	}
	first, _ := start()
	second, address := start()
	client := func(args ...string) string {
		out, _ := program(append([]string{"-node", address}, args...)...).CombinedOutput() // the text shows a failure
		return string(out)
	}

	assert.Contains(t, client("-cents", "500", "jack"), "jack has 500 cents")
	assert.Contains(t, client("-cents", "501", "jack", "jill"), "jack cannot pay 501 cents out of 500")
	assert.Contains(t, client("-cents", "5", "jack", "jill"), "jack has 495 cents")
	require.NoError(t, first.Process.Kill())
	assert.Error(t, first.Wait())
	assert.Eventually(t, func() bool { return strings.Contains(client("jill"), "jill has 5 cents") }, time.Minute, 10*time.Millisecond)
	require.NoError(t, second.Process.Signal(os.Interrupt))
	assert.NoError(t, second.Wait())
}
