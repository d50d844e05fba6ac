// Package javapeer runs programs built on the real classes of Hadoop and HBase, for
// this project's tests and benchmarks. Each .java file here describes one.
package javapeer

import (
	"bufio"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

//go:embed *.java
var sources embed.FS

// Program is the name of a Java class.
type Program string

// The programs.
const (
	Echo      Program = "Echo"
	NameNode  Program = "Hdfs"
	HBaseEcho Program = "HBaseEcho"
	Secured   Program = "Secured"
	NameNodes Program = "HdfsPair"
)

const (
	jarsVariable = "STAGECOACH_JARS"
	startLimit   = 3 * time.Minute
)

// Installed reports whether the environment names the jars. If it does, a program
// that cannot run is an error.
func Installed() bool { return os.Getenv(jarsVariable) != "" }

// Require skips a test if the jars are not installed.
func Require(t testing.TB) {
	if !Installed() {
		t.Skipf("this test needs Java and the jars of Hadoop and HBase: export %s=$(.ci/java-peers)", jarsVariable)
	}
}

// Command returns the command that runs p. Arguments that start with a dash are the JVM's.
func (p Program) Command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	jars, err := p.jars()
	if err != nil {
		return nil, err
	}
	classes, err := p.compile(ctx, jars)
	if err != nil {
		return nil, err
	}
	line := []string{"-cp", classes + string(os.PathListSeparator) + jars, "--add-opens=java.base/java.nio=ALL-UNNAMED"}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		line, args = append(line, args[0]), args[1:]
	}
	cmd := exec.CommandContext(ctx, "java", append(append(line, string(p)), args...)...)
	cmd.Stderr = os.Stderr
	return cmd, nil
}

// jars returns the class path. Hadoop's programs get no more than they need.
func (p Program) jars() (string, error) {
	patterns := []string{"hadoop-client-*.jar", "slf4j-*.jar", "commons-logging-*.jar", "javax.servlet-api-*.jar"}
	if p == HBaseEcho || p == Secured {
		patterns = []string{"*.jar"}
	}
	var all []string
	for _, pattern := range patterns {
		found, _ := filepath.Glob(filepath.Join(os.Getenv(jarsVariable), pattern))
		if len(found) == 0 {
			return "", fmt.Errorf("%s has no %s; set it to what .ci/java-peers prints", jarsVariable, pattern)
		}
		all = append(all, found...)
	}
	return strings.Join(all, string(os.PathListSeparator)), nil
}

// compile keeps the classes beside the jars, under the hash of their source.
func (p Program) compile(ctx context.Context, jars string) (classes string, err error) {
	name := string(p) + ".java"
	source, err := sources.ReadFile(name)
	if err != nil {
		return "", err
	}
	classes = filepath.Join(os.Getenv(jarsVariable), fmt.Sprintf("%s-%.8x", p, sha256.Sum256(source)))
	if exists(classes) {
		return classes, nil
	}
	work, err := os.MkdirTemp(filepath.Dir(classes), "javac")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	if err := os.WriteFile(filepath.Join(work, name), source, 0o600); err != nil {
		return "", err
	}
	javac := exec.CommandContext(ctx, "javac", "-J"+Quick, "-proc:none", "-cp", jars, filepath.Join(work, name))
	if out, err := javac.CombinedOutput(); err != nil {
		return "", fmt.Errorf("javac: %w\n%s", err, out)
	}
	if err := os.Rename(work, classes); err != nil && !exists(classes) { // else another process was first
		return "", err
	}
	return classes, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Quick is the argument that trades a JVM's speed for that of its start.
const Quick = "-XX:TieredStopAtLevel=1"

// Run runs p to its end, and returns the lines that it has printed.
func (p Program) Run(ctx context.Context, args ...string) ([]string, error) {
	cmd, err := p.Command(ctx, args...)
	if err != nil {
		return nil, err
	}
	out, err := cmd.Output()
	return strings.Split(strings.TrimSpace(string(out)), "\n"), err
}

// Server is a running program that listens on loopback. It ends with this process
// at the latest.
type Server struct {
	Addr, Port string
	Addrs      []string // of a program that listens on several ports; the first is Addr

	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Scanner
}

// Serve starts p, and waits until it listens.
func (p Program) Serve(args ...string) (*Server, error) {
	cmd, err := p.Command(context.Background(), args...)
	if err != nil {
		return nil, err
	}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &Server{cmd: cmd, in: in, out: bufio.NewScanner(out)}
	ports, err := s.await("READY ")
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("%s ended before it listened: %w", p, err)
	}
	for port := range strings.FieldsSeq(ports) {
		s.Addrs = append(s.Addrs, "127.0.0.1:"+port)
	}
	s.Addr, s.Port = s.Addrs[0], strings.Fields(ports)[0]
	return s, nil
}

// Do gives a command to a program that takes them, and returns its answer.
func (s *Server) Do(words ...string) (string, error) {
	if _, err := fmt.Fprintln(s.in, strings.Join(words, " ")); err != nil {
		return "", err
	}
	return s.await("DONE ")
}

// await returns the rest of the next line that starts with prefix.
func (s *Server) await(prefix string) (string, error) {
	defer time.AfterFunc(startLimit, func() { _ = s.cmd.Process.Kill() }).Stop()
	for s.out.Scan() {
		if rest, ok := strings.CutPrefix(s.out.Text(), prefix); ok {
			return rest, nil
		}
	}
	return "", io.ErrUnexpectedEOF
}

// Pid returns the id of the server's process.
func (s *Server) Pid() int { return s.cmd.Process.Pid }

// Close ends the server.
func (s *Server) Close() {
	_ = s.cmd.Process.Kill() // fails only if it has ended
	_ = s.cmd.Wait()         // reports the kill
}
