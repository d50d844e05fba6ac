//go:build unix

package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const runMain = "SECURE_EXAMPLE_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMain) != "" {
		main()
		return
	}
	m.Run()
}

func TestSIGTERMLetsTheRequestInFlightFinish(t *testing.T) {
	program := exec.CommandContext(t.Context(), os.Args[0], "-http", "127.0.0.1:0")
	program.Env, program.Stderr = append(os.Environ(), runMain+"=1"), os.Stderr
	lines := bufio.NewScanner(must(program.StdoutPipe()))
	require.NoError(t, program.Start())
	next := func() string {
		require.True(t, lines.Scan())
		return lines.Text()
	}

	url, page := strings.TrimPrefix(next(), "try "), make(chan string, 1)
	go func() {
		defer close(page)
		if response, err := http.Get(url); assert.NoError(t, err) {
			defer response.Body.Close()
			page <- string(must(io.ReadAll(response.Body)))
		}
	}()
	assert.Equal(t, `greeting "Jack" for web over TLS 1.3`, next())
	require.NoError(t, program.Process.Signal(syscall.SIGTERM))

	assert.Equal(t, "Hello Jack\n", <-page)
	assert.Equal(t, "drained", next())
	assert.NoError(t, program.Wait())
}
