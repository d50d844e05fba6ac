// Package kdc runs MIT's Kerberos KDC on loopback, for this project's tests and benchmarks.
package kdc

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Realm has the users alice, gateway and brief, and the services echo, hbase and
// hdfs on localhost. OtherRealm has the user carol, and Realm trusts it.
const (
	Realm      = "STAGECOACH.TEST"
	OtherRealm = "OTHER.TEST"
	// BriefLife is that of brief's tickets.
	BriefLife = 6 * time.Second
)

const requireVariable = "STAGECOACH_REQUIRE_KERBEROS"

// KDC is a running server. It ends with this process at the latest.
type KDC struct {
	Addr  string
	dir   string
	cmd   *exec.Cmd
	input io.Closer
}

// tool finds a program also for a user whose PATH lacks /usr/sbin.
func tool(name string) string {
	onPath, _ := exec.LookPath(name)
	inSbin, _ := exec.LookPath("/usr/sbin/" + name)
	return cmp.Or(onPath, inSbin)
}

// Installed reports whether MIT Kerberos is.
func Installed() bool {
	return tool("krb5kdc") != "" && tool("kadmin.local") != "" && tool("kinit") != ""
}

// New starts a KDC for one test, and sets KRB5_CONFIG. It skips the test if MIT
// Kerberos is not installed.
func New(t testing.TB) *KDC {
	if !Installed() && os.Getenv(requireVariable) == "" {
		t.Skip("this test needs MIT Kerberos: apt-get install krb5-kdc krb5-admin-server krb5-user")
	}
	k, err := Start(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(k.Close)
	t.Setenv("KRB5_CONFIG", k.Config())
	return k
}

// Start starts a KDC that keeps its files in the empty folder dir.
func Start(dir string) (*KDC, error) {
	k := &KDC{dir: dir}
	if err := k.configure(); err != nil {
		return nil, err
	}
	err := errors.Join(
		k.create(Realm, "alice", "gateway", "brief", "echo/localhost", "hbase/localhost", "hdfs/localhost"),
		k.create(OtherRealm, "carol"))
	if err != nil {
		return nil, err
	}
	for range 5 { // another program may take the port first
		err = k.listen()
		if err == nil {
			return k, nil
		}
		k.Close()
		err = errors.Join(err, k.configure())
	}
	return nil, err
}

// Config returns the path of krb5.conf.
func (k *KDC) Config() string { return filepath.Join(k.dir, "krb5.conf") }

// Keytab returns the path of the keytab of a user or a service, such as "echo".
func (k *KDC) Keytab(name string) string { return filepath.Join(k.dir, name+".keytab") }

// Kinit runs kinit for a user of Realm, and returns the name of the cache.
func (k *KDC) Kinit(user string, options ...string) (cache string, err error) {
	cache = "FILE:" + filepath.Join(k.dir, user+".cache")
	return cache, k.run("", "kinit", append(options, "-k", "-t", k.Keytab(user), "-c", cache, user)...)
}

// Admin runs commands of kadmin in Realm, one a line.
func (k *KDC) Admin(commands string) error { return k.run(commands, "kadmin.local", "-r", Realm) }

// Close ends the KDC.
func (k *KDC) Close() {
	if k.cmd != nil {
		k.input.Close()
		_ = k.cmd.Wait() // reports the kill
		k.cmd = nil
	}
}

// configure writes one file for the KDC and its clients, with a port that is free now.
func (k *KDC) configure() error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer l.Close()
	k.Addr = l.Addr().String()
	text := fmt.Appendf(nil, `[libdefaults]
  default_realm = %s
  dns_lookup_kdc = false
  dns_canonicalize_hostname = false
  udp_preference_limit = 1
[domain_realm]
  localhost = %[1]s
[kdcdefaults]
  kdc_listen = %s
  kdc_tcp_listen = %[2]s
[logging]
  default = FILE:%s/kdc.log
[realms]
`, Realm, k.Addr, k.dir)
	for _, realm := range []string{Realm, OtherRealm} {
		text = fmt.Appendf(text, `  %s = {
    kdc = %s
    database_name = %s/%[1]s
    key_stash_file = %[3]s/%[1]s.stash
    max_renewable_life = 1d
  }
`, realm, k.Addr, k.dir)
	}
	return errors.Join(os.WriteFile(k.Config(), text, 0o600), os.WriteFile(filepath.Join(k.dir, "kdc.log"), nil, 0o600))
}

func (k *KDC) create(realm string, principals ...string) error {
	if err := k.run("", "kdb5_util", "create", "-s", "-r", realm, "-P", "master"); err != nil {
		return err
	}
	commands := fmt.Appendf(nil, "addprinc -pw trust krbtgt/%s@%s\n", Realm, OtherRealm)
	for _, p := range principals {
		name, _, _ := strings.Cut(p, "/")
		limits := ""
		if name == "brief" {
			limits = fmt.Sprintf("-maxlife %v", BriefLife)
		}
		commands = fmt.Appendf(commands, "addprinc -randkey +requires_preauth %s %s\nktadd -k %q %[2]s\n", limits, p, k.Keytab(name))
	}
	return k.run(string(commands), "kadmin.local", "-r", realm)
}

func (k *KDC) listen() (err error) {
	const untilInputEnds = `"$@" & read -r _; kill $!; wait`
	cmd := k.command("sh", "-c", untilInputEnds, "sh", tool("krb5kdc"), "-n", "-r", Realm, "-r", OtherRealm)
	k.input, err = cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	k.cmd = cmd
	var log []byte
	for begun := time.Now(); time.Since(begun) < time.Minute; time.Sleep(10 * time.Millisecond) {
		log, _ = os.ReadFile(filepath.Join(k.dir, "kdc.log")) // a failure shows as silence
		if strings.Contains(string(log), "Address already in use") {
			break
		}
		if strings.Contains(string(log), "commencing operation") {
			return nil
		}
	}
	return fmt.Errorf("the KDC did not start:\n%s", log)
}

func (k *KDC) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(cmp.Or(tool(name), name), args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "KRB5_CONFIG="+k.Config(), "KRB5_KDC_PROFILE="+k.Config())
	return cmd
}

func (k *KDC) run(input, name string, args ...string) error {
	cmd := k.command(name, args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return nil
}
