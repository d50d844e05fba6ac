// Package zktest runs real ZooKeeper servers on loopback, for tests.
package zktest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stagecoach/stagecoach/internal/porttest"
)

// Tick is the servers' unit of time. By default they grant sessions of 2 to 20 ticks.
const Tick = 200 * time.Millisecond

// Server is one ZooKeeper process.
type Server struct {
	Address string
	dir     string
	cmd     *exec.Cmd
}

func classPath() string {
	return cmp.Or(os.Getenv("STAGECOACH_ZOOKEEPER_CLASSPATH"), "/usr/share/java/zookeeper.jar")
}

// Require skips the test if there is no ZooKeeper, or fails it if
// STAGECOACH_REQUIRE_ZOOKEEPER is set.
func Require(t testing.TB) {
	t.Helper()
	_, noJava := exec.LookPath("java")
	jars, _ := filepath.Glob(filepath.SplitList(classPath())[0])
	if noJava == nil && len(jars) > 0 {
		return
	}
	const why = "needs java and ZooKeeper: install Debian's libzookeeper-java, or set STAGECOACH_ZOOKEEPER_CLASSPATH"
	if os.Getenv("STAGECOACH_REQUIRE_ZOOKEEPER") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// Start runs an ensemble of n servers until the test ends. Each setting is a line of zoo.cfg.
func Start(t testing.TB, n int, settings ...string) []*Server {
	t.Helper()
	Require(t)
	servers, ports := make([]*Server, n), reservePorts(t, 3*n)
	var members []byte
	for i := 0; i < n && n > 1; i++ {
		members = fmt.Appendf(members, "server.%d=127.0.0.1:%d:%d\n", i+1, ports[n+i], ports[2*n+i])
	}
	members = append(members, strings.Join(settings, "\n")...)
	for i := range servers {
		s := &Server{Address: fmt.Sprint("127.0.0.1:", ports[i]), dir: t.TempDir()}
		config := fmt.Sprintf("tickTime=%d\ninitLimit=50\nsyncLimit=15\ndataDir=%s\nclientPortAddress=127.0.0.1\nclientPort=%d\n"+
			"maxClientCnxns=0\nforceSync=no\npreAllocSize=64\nadmin.enableServer=false\n4lw.commands.whitelist=srvr\n%s",
			Tick.Milliseconds(), filepath.ToSlash(s.dir), ports[i], members)
		check(t, os.WriteFile(filepath.Join(s.dir, "zoo.cfg"), []byte(config), 0o600))
		check(t, os.WriteFile(filepath.Join(s.dir, "myid"), fmt.Append(nil, i+1), 0o600))
		servers[i] = s
		s.launch(t)
		t.Cleanup(s.Kill)
	}
	for _, s := range servers {
		s.await(t)
	}
	return servers
}

func (s *Server) launch(t testing.TB) {
	s.cmd = exec.Command("java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", classPath(),
		"org.apache.zookeeper.server.quorum.QuorumPeerMain", filepath.Join(s.dir, "zoo.cfg"))
	dieWithParent(s.cmd)
	check(t, s.cmd.Start())
}

func (s *Server) await(t testing.TB) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); s.Status("Mode") == ""; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("ZooKeeper did not start; try: %v", s.cmd)
		}
	}
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	_ = s.cmd.Process.Kill() // fails only if it has ended
	_ = s.cmd.Wait()         // reports the kill
}

// RestartEmpty kills the server, and starts it again without its data.
func (s *Server) RestartEmpty(t testing.TB) {
	s.Kill()
	check(t, os.RemoveAll(filepath.Join(s.dir, "version-2")))
	s.launch(t)
	s.await(t)
}

// Status returns a field of the server's "srvr" report, or "" if it is not serving.
func (s *Server) Status(field string) string {
	c, err := net.DialTimeout("tcp", s.Address, time.Second)
	if err != nil {
		return ""
	}
	defer c.Close()
	_, err = io.WriteString(c, "srvr")
	if errors.Join(err, c.SetDeadline(time.Now().Add(time.Second))) != nil {
		return ""
	}
	report, _ := io.ReadAll(c)
	_, rest, _ := strings.Cut(string(report), field+": ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func reservePorts(t testing.TB, n int) (ports []uint16) {
	for range n {
		address, err := porttest.Reserve()
		check(t, err)
		ports = append(ports, netip.MustParseAddrPort(address).Port())
	}
	return ports
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
