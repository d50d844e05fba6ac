package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/internal/jsonbody"
	"github.com/stagecoach/stagecoach/registry"
)

func TestHelpCoversEveryCommand(t *testing.T) {
	for _, c := range commands {
		assert.Contains(t, cli(t, "", "help").out, c.about)
		assert.Contains(t, cli(t, "", "help", c.name).out, "-token")
	}
	assert.Equal(t, exitUsage, cli(t, "").code)
	assert.Contains(t, cli(t, "", "cal").errors, `no command "cal"`)
	assert.Contains(t, cli(t, "", "call", "127.0.0.1:1").errors, "ADDR METHOD [BODY]")
}

func TestListShowsMethodsAndTheirMessages(t *testing.T) {
	f := serve(t)
	all := cli(t, "", "list", f.addr).out
	assert.Regexp(t, `HelloService.sayHello\(string\) string +v1, idempotent`, all)
	assert.Regexp(t, `Test.shout\(stream string\) stream string`, all)
	assert.Regexp(t, `Twin.who\({}\) string +v2, service left`, all)
	assert.NotContains(t, all, "stagecoach.")
	assert.Contains(t, cli(t, "", "list", "-all", f.addr).out, "stagecoach.Health.check")
	assert.Contains(t, cli(t, "", "list", f.addr, "Test.count").out, "main.point {X int8, Y int8}")
	assert.Contains(t, cli(t, "", "list", f.addr, "Proto.echo").out, "options []google.protobuf.Option")
}

func TestAPeersTextCannotDriveTheTerminal(t *testing.T) {
	f := serve(t)
	crasher := must(actor.Spawn(f.sys, actor.Spec{Name: hostile}, func(*actor.Context[int]) (actor.Receive[int], error) {
		return func(context.Context, int) error { return errors.New(hostile) }, nil
	}))
	require.NoError(t, crasher.Send(t.Context(), 0))
	for _, args := range [][]string{
		{"call", "Test.hostile"}, {"call", "Test.fail"}, {"call", "Test.typo"}, {"list"}, {"list", "-json"},
		{"tree", "-quick"}, {"tree", "-quick", "-json"}, {"top", "-n", "1"}, {"load", "Test.fail", "-n", "1"},
	} {
		r := cli(t, "", append([]string{args[0], f.addr}, args[1:]...)...)
		assert.Contains(t, r.out+r.errors, `\u001b[2J\u009b31m\u202e`, args)
		assert.NotRegexp(t, "[\x1b\u009b\u202e\r]|\nforged", r.out+r.errors, args)
	}
	var text string
	require.NoError(t, json.Unmarshal([]byte(f.call(t, "Test.hostile").out), &text))
	assert.Equal(t, hostile, text, "the escapes lose nothing")
}

func TestTreeAndTopPointAtAStuckActor(t *testing.T) {
	f := serve(t)
	mailer := must(actor.Spawn(f.sys, actor.Spec{Name: "mailer", Mailbox: 2}, func(*actor.Context[int]) (actor.Receive[int], error) {
		return func(context.Context, int) error { <-t.Context().Done(); return nil }, nil
	}))
	for range 3 {
		require.NoError(t, mailer.Send(t.Context(), 0))
	}
	tree := cli(t, "", "tree", f.addr).out
	assert.Regexp(t, `\n└── mailer +STUCK for \S+ on one message, FULL, mailbox 2/2\n`, tree)
	assert.Contains(t, tree, "\n│   └── listener\n")

	top := cli(t, "", "top", f.addr, "-n", "2", "-interval", "100ms").out
	assert.Regexp(t, `STUCK +/mailer +\S+ on one message`, top)
	assert.Regexp(t, `HelloService.sayHello +HelloService +1 +0 +0 +0 `, top)

	var s inspect.Snapshot
	require.NoError(t, json.Unmarshal([]byte(cli(t, "", "top", f.addr, "-n", "1", "-json").out), &s))
	assert.Equal(t, 1, s.Stuck)
}

func TestLoadIsBoundedAndCountsEveryCall(t *testing.T) {
	f := serve(t)
	var r loadReport
	require.NoError(t, json.Unmarshal([]byte(cli(t, "", "load", "-json", "-n", "501", "-c", "7", f.addr, "HelloService.sayHello", `"Jack"`).out), &r))
	timed := 0
	for _, b := range r.Histogram {
		timed += b.Calls
	}
	ran := must(inspect.Take(t.Context(), f.sys, inspect.Query{})).Services[0].Methods[0].Calls
	assert.Equal(t, []int{501, 501, 501, 0}, []int{r.Calls, timed, int(ran), r.Failed})
	assert.True(t, 0 < r.P50 && r.P50 <= r.P99 && r.P99 <= r.Max, r)

	began := time.Now()
	assert.Zero(t, cli(t, "", "load", "-n", "1000000000", "-c", "1", "-duration", "100ms", f.addr, "HelloService.sayHello", `"Jack"`).code)
	assert.Less(t, time.Since(began), 30*time.Second, "the default duration is a minute")
}

// interrupter is a standard error that interrupts the command when it is written to.
type interrupter struct {
	text      strings.Builder
	interrupt func()
}

func (w *interrupter) Write(p []byte) (int, error) {
	if !strings.HasPrefix(string(p), "0 of ") { // no call has ended yet
		w.interrupt()
	}
	return w.text.Write(p)
}

func TestLoadShowsItsProgressAndReportsWhenInterrupted(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out strings.Builder
	progress := &interrupter{interrupt: interrupt}
	assert.Equal(t, exitFailed, run(ctx, []string{"load", "-n", "1000000000", "-c", "1", serve(t).addr, "Test.busy"}, nil, &out, progress))
	assert.Contains(t, out.String(), "overloaded: ")
	assert.Contains(t, progress.text.String(), " of 1000000000 calls, ")
}

// startRegistry runs the command until the test ends, and returns its address.
func startRegistry(t *testing.T, flags ...string) (address string) {
	printed, out := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- run(t.Context(), append([]string{"registry", "-listen", "127.0.0.1:0"}, flags...), nil, out, t.Output())
		out.Close()
	}()
	t.Cleanup(func() { assert.Zero(t, <-code) })
	_, err := fmt.Fscanf(printed, "listening on %s\n", &address)
	require.NoError(t, err)
	return address
}

func TestARegistryURLStandsForAnAddress(t *testing.T) {
	url, f := "stagecoach://"+startRegistry(t), serve(t)
	assert.Equal(t, result{out: "{}"}, cli(t, "", "names", "-json", url))
	binding := must(registry.Bind(t.Context(), f.sys, must(registry.Open(f.sys, url, conn.ClientConfig{})), "Hello", f.addr))
	defer binding.Stop(t.Context()) //nolint:errcheck // The system's clean-up checks it.

	assert.Equal(t, result{out: "Hello  " + f.addr}, cli(t, "", "names", url))
	assert.Equal(t, result{out: `"Hello Jack"`}, cli(t, "", "call", url+"/Hello", "HelloService.sayHello", `"Jack"`))
	assert.Equal(t, result{out: `"A"`}, cli(t, `"a"`, "call", url+"/Hello", "Test.shout"))
	assert.Equal(t, result{out: "serving"}, cli(t, "", "health", url+"/Hello"))
	assert.Contains(t, cli(t, "", "tree", "-quick", url+"/Hello").out, "server "+f.addr)
}

func TestTLSAndTokensWorkOnBothSides(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	both := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))})
	both = append(both, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})...)
	file := filepath.Join(t.TempDir(), "both.pem")
	require.NoError(t, os.WriteFile(file, both, 0o600))
	assert.Contains(t, cli(t, "", "registry", "-listen", "127.0.0.1:0", "-ca", file).errors, "-ca needs -cert")
	address := startRegistry(t, "-cert", file, "-ca", file, "-token", "sesame")

	health := func(flags ...string) result { return cli(t, "", append([]string{"health", address}, flags...)...) }
	assert.Equal(t, result{out: "serving"}, health("-ca", file, "-cert", file, "-token", "sesame"))
	assert.Contains(t, health("-ca", file, "-cert", file, "-token", "barley").errors, "the token is missing or wrong")
	assert.Equal(t, exitNotRun, health("-ca", file, "-token", "sesame").code)
	assert.Contains(t, health("-tls", "-cert", file).errors, "certificate")
	assert.Contains(t, strings.ToLower(health().errors), "requires tls; set -tls")
}

func TestAnInterruptEndsTheWaitForStandardInput(t *testing.T) {
	stdin, typing := io.Pipe()
	defer typing.Close()
	f := serve(t)
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		fmt.Fprint(typing, "7") // returns once the command is reading
		interrupt()
	}()
	assert.Equal(t, exitNotRun, run(ctx, []string{"call", f.addr, "Test.int", "-"}, stdin, io.Discard, io.Discard))
}

func TestTimeoutBoundsTheOpeningOfAStream(t *testing.T) {
	start, r := time.Now(), serve(t).call(t, "Test.unopened", "-timeout", "1s")
	assert.Equal(t, exitUnknown, r.code, r.errors)
	assert.Less(t, time.Since(start), dispatch.DefaultTimeout/2)
}

func TestTopTellsInstancesAndVersionsApart(t *testing.T) {
	top := cli(t, "", "top", serve(t).addr, "-n", "1").out
	for _, row := range []string{`Twin.who +left +1 `, `Twin.who +left +2 `, `Twin.who +right +1 `} {
		assert.Regexp(t, row, top)
	}
}

func TestAFlagThatWouldBeIgnoredIsRefused(t *testing.T) {
	f := serve(t)
	for flag, args := range map[string][]string{
		"-duration": {"call", f.addr, "Test.int", "1", "-duration", "1s"},
		"-limit":    {"tree", f.addr, "-quick", "-limit", "0"},
		"-n":        {"top", f.addr, "-n", "-1"},
	} {
		r := cli(t, "", args...)
		assert.Equal(t, exitUsage, r.code, flag)
		assert.Contains(t, r.errors, flag)
	}
}

func TestAServersTypesCannotMakeANameExplode(t *testing.T) {
	itself := inspect.Type{Kind: inspect.Struct, Fields: make([]inspect.Field, 200)}
	assert.Less(t, len(jsonbody.Name(inspect.Message{Types: []inspect.Type{itself}})), 1<<20)
}
