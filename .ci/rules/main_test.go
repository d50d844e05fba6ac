package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const goStatement = "func f() { go f() }"

func imports(path string) string { return `import _ "` + path + `"` }

func checkOne(name, code string) ([]string, error) {
	return check(fstest.MapFS{name: {Data: []byte("package p\n" + code)}})
}

func TestEachBreachIsReportedWithItsPlace(t *testing.T) {
	for _, c := range []struct{ file, code, want string }{
		{"actor/a.go", imports("sync"), "use channels"},
		{"conn/a_windows.go", imports("sync/atomic"), "use channels"},
		{"examples/hello/a.go", imports("unsafe"), "use channels"},
		{"cmd/stagecoach/a.go", imports("golang.org/x/sync/errgroup"), "use channels"},
		{"conn/a.go", goStatement, "go statement"},
		{"conn/hadoop/a.go", "var f = func() { go print() }", "go statement"},
		{"actor/a.go", "var c = make(chan int)", "package-level channel"},
		{"examples/hello/a.go", "var s struct{ c <-chan int }", "package-level channel"},
		{"dispatch/a.go", imports(module + "/conn"), "imports run"},
		{"codec/protobuf/a.go", imports(module + "/actor"), "imports run"},
		{"conn/a.go", imports(module + "/registry"), "imports run"},
		{"conn/a.go", imports(module + "/codec/protobuf"), "optional subpackage"},
		{"codec/a.go", imports("google.golang.org/protobuf/proto"), "need only"},
		{"conn/internal/x/a.go", imports("golang.org/x/sys/unix"), "need only"},
		{"internal/chans/a.go", imports(module + "/actor"), "imports run"},
		{"internal/transport/a.go", imports(module + "/actor"), "imports run"},
		{"internal/loop/a.go", imports(module + "/codec"), "imports run"},
		{"internal/retry/a.go", imports(module + "/conn"), "imports run"},
		{"dispatch/a.go", imports(module + "/internal/retry"), "imports run"},
		{"internal/retry/a.go", imports("golang.org/x/time/rate"), "need only"},
		{"internal/loop/a.go", goStatement, "go statement"},
		{"conn/a.go", imports(module + "/conn/internal/javarpc"), "optional subpackage"},
	} {
		breaches, err := checkOne(c.file, c.code)
		require.NoError(t, err)
		require.Len(t, breaches, 1, "%s: %s", c.file, c.code)
		assert.Contains(t, breaches[0], c.file+":2:")
		assert.Contains(t, breaches[0], c.want)
	}
}

func TestWhatTheRulesAllowPasses(t *testing.T) {
	for _, c := range []struct{ file, code string }{
		{"conn/a_test.go", imports("sync") + ";" + goStatement},
		{"bench/a.go", imports("sync") + ";" + goStatement},
		{"actor/a.go", goStatement},
		{"examples/hello/a.go", imports(module+"/registry") + ";" + goStatement},
		{"cmd/stagecoach/a.go", goStatement},
		{"conn/a.go", "type T struct{ c chan int }; var f = func() chan int { return make(chan int) }"},
		{"conn/a.go", imports(module + "/dispatch")},
		{"conn/a.go", imports(module + "/conn/internal/x")},
		{"conn/a.go", imports("github.com/rs/zerolog")},
		{"conn/hadoop/a.go", imports(module + "/codec/protobuf")},
		{"codec/protobuf/a.go", imports("google.golang.org/protobuf/proto")},
		{"actor/a.go", imports(module + "/internal/chans")},
		{"internal/transport/a.go", imports(module + "/codec")},
		{"internal/retry/a.go", imports(module + "/dispatch")},
		{"conn/internal/javarpc/a.go", imports("google.golang.org/protobuf/proto")},
	} {
		breaches, err := checkOne(c.file, c.code)
		require.NoError(t, err)
		assert.Empty(t, breaches)
	}
}

func TestAFileThatDoesNotParseFails(t *testing.T) {
	_, err := checkOne("conn/a.go", "func {")
	assert.ErrorContains(t, err, "conn/a.go")
}

func TestAnInternalPackageNeedsALayer(t *testing.T) {
	breaches, err := checkOne("internal/unlisted/a.go", "")
	require.NoError(t, err)
	require.Len(t, breaches, 1)
	assert.Contains(t, breaches[0], "add it to layers")
}
