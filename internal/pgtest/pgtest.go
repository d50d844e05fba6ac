//go:build unix

// Package pgtest runs a real PostgreSQL server on loopback, for tests and benchmarks.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/stagecoach/stagecoach/internal/porttest"
)

// errMissing means that PostgreSQL is not installed.
var errMissing = errors.New("needs PostgreSQL: install Debian's postgresql, or put initdb on the PATH")

// Server is one PostgreSQL process with a folder of its own.
type Server struct {
	Address  string
	programs string
	dir      string
	cmd      *exec.Cmd
	schemas  int
}

// Start runs a server until the test ends. It skips the test if there is no
// PostgreSQL, or fails it if STAGECOACH_REQUIRE_POSTGRES is set.
func Start(t testing.TB) *Server {
	t.Helper()
	s, err := Launch()
	if errors.Is(err, errMissing) && os.Getenv("STAGECOACH_REQUIRE_POSTGRES") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Programs returns the folder of PostgreSQL's programs, or "" if it is not installed.
func Programs() string {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb)
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if len(found) == 0 {
		return ""
	}
	return filepath.Dir(found[len(found)-1])
}

// Launch runs a server until Close.
func Launch() (_ *Server, err error) {
	s := &Server{programs: Programs()}
	if s.programs == "" {
		return nil, errMissing
	}
	s.dir, err = os.MkdirTemp("", "pgtest")
	if err != nil {
		return nil, err
	}
	if err := s.create(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) create() error {

	cmd, err := s.command("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=test")
	if err != nil {
		return err
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, output)
	}
	s.Address, err = porttest.Reserve()
	if err != nil {
		return err
	}
	return s.Resume()
}

// command runs a program as nobody in place of root, whom PostgreSQL refuses.
func (s *Server) command(program string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(filepath.Join(s.programs, program), append([]string{"-D", s.dir}, args...)...)
	cmd.Dir, cmd.SysProcAttr = s.dir, attributes()
	if os.Geteuid() != 0 {
		return cmd, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid) // both are numbers on Unix
	gid, _ := strconv.Atoi(nobody.Gid)
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return cmd, os.Chown(s.dir, uid, gid)
}

// Resume starts the server on its data, and waits until it answers.
func (s *Server) Resume() error {
	host, port, _ := net.SplitHostPort(s.Address) // a listener gave it
	cmd, err := s.command("postgres", "-h", host, "-p", port, "-k", "")
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd = cmd
	deadline := time.Now().Add(time.Minute)
	for {
		err := s.exec("SELECT 1")
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (s *Server) url() string { return "postgres://test@" + s.Address + "/postgres?sslmode=disable" }

func (s *Server) exec(sql string) error {
	ctx := context.Background()
	c, err := pgx.Connect(ctx, s.url())
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	_, err = c.Exec(ctx, sql)
	return err
}

// NewSchema creates an empty schema, and returns a URL that uses it.
func (s *Server) NewSchema() (url string, err error) {
	s.schemas++
	name := fmt.Sprint("test", s.schemas)
	return s.url() + "&search_path=" + name, s.exec("CREATE SCHEMA " + name)
}

// Crash ends the server at once, so that Resume must recover from its log.
func (s *Server) Crash() {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(syscall.SIGQUIT) // fails only if it has ended
		_ = s.cmd.Wait()                          // reports the signal
		s.cmd = nil
	}
}

// Close ends the server, and removes its data.
func (s *Server) Close() {
	s.Crash()
	os.RemoveAll(s.dir)
}
