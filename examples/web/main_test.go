package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// start runs the example until the test ends, and returns its address.
func start(t *testing.T, origins ...string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ended := make(chan error)
	go func() { ended <- serve(t.Context(), listener, origins...) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	return listener.Addr().String()
}

// need skips the test unless a command works, or fails it if the variable is set.
func need(t *testing.T, variable, name string, args ...string) {
	err := exec.Command(name, args...).Run()
	if err != nil && os.Getenv(variable) == "" {
		t.Skipf("needs %s, which .ci/run installs: %v", name, err)
	}
	require.NoError(t, err)
}

const requireClients = "STAGECOACH_REQUIRE_CLIENTS"

func output(t *testing.T, name string, args ...string) (stdout, stderr string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var out, complaints strings.Builder
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdout, cmd.Stderr = &out, &complaints
	if err := cmd.Run(); err != nil {
		t.Logf("%s: %v: %s", name, err, &complaints)
	}
	return out.String(), complaints.String()
}

func TestCurl(t *testing.T) {
	need(t, requireClients, "curl", "--version")
	url := start(t) + "/example.Greeter/SayHello"
	got, _ := output(t, "curl", "--noproxy", "*", "-H", "Content-Type: application/json", "-d", `"Jack"`, url)
	assert.Equal(t, `"Hello Jack"`, got)
	got, _ = output(t, "curl", "--noproxy", "*", "-d", `"Jack"`, url)
	assert.Contains(t, got, "send the header Content-Type: application/json")
}

func TestPython(t *testing.T) {
	need(t, requireClients, "python3", "-c", "import grpc, grpc_health, grpc_status")
	got, _ := output(t, "python3", "client.py", start(t))
	assert.Equal(t, `Hello Jack
1000006
[3, 2, 1]
1999000
NOT_FOUND example.Stranger failed {"Name":"Nobody"}
SERVING
`, got)
}

func TestGrpcurl(t *testing.T) {
	need(t, requireClients, "grpcurl", "-version")
	address := start(t)
	grpcurl := func(data string, args ...string) string {
		stdout, stderr := output(t, "grpcurl", append([]string{"-plaintext", "-connect-timeout", "100", "-d", data, address}, args...)...)
		return strings.Join(strings.Fields(stdout+stderr), " ")
	}
	assert.Equal(t, "example.Greeter grpc.health.v1.Health", grpcurl("", "list"))
	assert.Contains(t, grpcurl("", "describe"), "rpc Countdown ( .google.protobuf.Int32Value ) returns ( stream .google.protobuf.Int32Value );")
	assert.Equal(t, `"Hello Jack"`, grpcurl(`"Jack"`, "example.Greeter/SayHello"))
	assert.Equal(t, "3 2 1", grpcurl("3", "example.Greeter/Countdown"))
	assert.Equal(t, "6", grpcurl("1 2 3", "example.Greeter/Sum"))
	assert.Contains(t, grpcurl(`"Nobody"`, "example.Greeter/SayHello"), "Code: NotFound Message: not found: who is Nobody?")
	assert.Equal(t, `{ "status": "SERVING" }`, grpcurl(`{"service": "example.Greeter"}`, "grpc.health.v1.Health/Check"))
}

// render returns a page's document once its script has run.
func render(t *testing.T, url string) string {
	profile, err := os.MkdirTemp("", "chromium") //nolint:usetesting // Its helpers may still write there as the test ends.
	require.NoError(t, err)
	defer os.RemoveAll(profile)
	args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
		"--disable-component-update --disable-sync --dump-dom --virtual-time-budget=10000")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to start as root otherwise
	}
	document, _ := output(t, "chromium", append(args, "--user-data-dir="+profile, url)...)
	return document
}

// otherPage calls each of two servers, and shows what it could read.
const otherPage = `<pre id="out"></pre><script type="module">
for (const server of [%q, %q]) {
  const headers = {"Content-Type": "application/json", "Authorization": "Bearer token"};
  const shown = await fetch("http://" + server + "/example.Greeter/SayHello", {method: "POST", headers, body: '"Nobody"'})
    .then(response => response.status + " " + response.headers.get("Stagecoach-Outcome"), error => error.name);
  out.append(shown + ";");
}
</script>`

func TestChromium(t *testing.T) {
	need(t, "STAGECOACH_REQUIRE_BROWSER", "chromium", "--version")
	closed := start(t)
	assert.Contains(t, render(t, "http://"+closed), "Hello Jack\nnot_found, failed\n")

	other := httptest.NewUnstartedServer(nil)
	open := start(t, "http://"+other.Listener.Addr().String())
	other.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, otherPage, closed, open)
	})
	other.Start()
	defer other.Close()
	assert.Contains(t, render(t, other.URL), "TypeError;404 failed;")
}
