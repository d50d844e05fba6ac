// Package release is a test and nothing else. It builds one program with the first
// release, which it takes from git, and with today's code, and has the two talk.
package release

import (
	"archive/zip"
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/registry/internal/zktest"
)

const firstRelease = "cf0c5be"

func TestFirstReleaseAndTodayWorkTogether(t *testing.T) {
	old := build(t, checkOut(t), "./peer")
	today := build(t, ".", "./testdata/peer")
	for name, pair := range map[string][2]peer{"old uses today": {old, today}, "today uses old": {today, old}} {
		user, other := pair[0], pair[1]
		t.Run(name+"'s server", func(t *testing.T) {
			user.check(t, other.start(t, "serve"))
		})
		t.Run(name+"'s registry", func(t *testing.T) {
			registry := "stagecoach://" + other.start(t, "serve")
			user.start(t, "bind", registry)
			user.check(t, registry)
		})
		t.Run(name+"'s ZooKeeper nodes", func(t *testing.T) {
			ensemble := "zk://" + zktest.Start(t, 1)[0].Address
			for _, role := range []string{"bind", "stand"} {
				other.start(t, role, ensemble+"/"+role)
				user.check(t, ensemble+"/"+role)
			}
		})
	}
}

// checkOut returns a folder with the first release, and the peer's source in it.
func checkOut(t *testing.T) string {
	git := exec.Command("git", "archive", "--format=zip", firstRelease)
	git.Dir = "../../.."
	archive, err := git.Output()
	if err != nil && os.Getenv("STAGECOACH_REQUIRE_HISTORY") == "" {
		t.Skipf("needs git, and a clone whose history has %s: %v", firstRelease, err)
	}
	require.NoError(t, err)
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, files))
	require.NoError(t, os.CopyFS(filepath.Join(dir, "peer"), os.DirFS("testdata/peer")))
	return dir
}

// peer is the path of a built program.
type peer string

func build(t *testing.T, dir, source string) peer {
	program := filepath.Join(t.TempDir(), "peer.exe")
	cmd := exec.Command("go", "build", "-o", program, source)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return peer(program)
}

// start runs a server until the test ends, and returns its address.
func (p peer) start(t *testing.T, args ...string) string {
	cmd := exec.Command(string(p), args...)
	cmd.Stderr = t.Output()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		stdin.Close()
		assert.NoError(t, cmd.Wait())
	})
	address, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(address)
}

func (p peer) check(t *testing.T, target string) {
	output, err := exec.Command(string(p), "check", target).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
