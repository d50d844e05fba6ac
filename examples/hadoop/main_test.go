package main

import (
	"bufio"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/codec/protobuf"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/conntest/javapeer"
	"github.com/stagecoach/stagecoach/conn/hadoop"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/examples/hadoop/echo"
)

// startServing runs serve until the test ends, and returns its address.
func startServing(t *testing.T, options ...string) string {
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- run(t.Context(), append([]string{"serve", "-listen", "127.0.0.1:0"}, options...), out)
		out.Close()
	}()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	line, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)
	return strings.Fields(line)[2]
}

func TestServeAnswersOnBothWires(t *testing.T) {
	address := startServing(t)
	sys := actortest.NewSystem(t)
	for _, wire := range []conn.Wire{conn.Native, hadoop.Wire{User: "alice"}} {
		peer, err := conn.Dial(sys, address, conn.ClientConfig{Wire: wire})
		require.NoError(t, err)
		answer, err := echo.Say(t.Context(), peer, "hello")
		require.NoError(t, err)
		assert.Equal(t, "hello", answer)
	}
}

func TestMistakesGetTheUsage(t *testing.T) {
	for _, args := range []string{"", "serve", "ls /", "ls -namenode 127.0.0.1:1", "ls -nope", "rm /", "serve -listen 127.0.0.1:0 -principal echo/host", "serve -listen 127.0.0.1:0 -qop secret"} {
		assert.ErrorIs(t, run(t.Context(), strings.Fields(args), io.Discard), errUsage, args)
	}
}

// These requests start with a path, and their responses are one boolean.
var (
	generated = dispatch.Protocol{Name: nameNode.Name, Version: 1, Codec: protobuf.Codec}
	mkdirs    = dispatch.NewMethod[*wrapperspb.StringValue, *wrapperspb.BoolValue](generated, "mkdirs", dispatch.Idempotent)
	remove    = dispatch.NewMethod[*wrapperspb.StringValue, *wrapperspb.BoolValue](generated, "delete", dispatch.AtMostOnce)
)

func request(path string, otherFields ...byte) *wrapperspb.StringValue {
	r := wrapperspb.String(path)
	r.ProtoReflect().SetUnknown(otherFields)
	return r
}

func TestDirectoriesAreMadeListedAndRemovedOnARealNameNode(t *testing.T) {
	javapeer.Require(t)
	java, err := javapeer.NameNode.Serve(javapeer.Quick, t.TempDir())
	require.NoError(t, err)
	defer java.Close()
	ctx, sys := t.Context(), actortest.NewSystem(t)
	owner, err := conn.Dial(sys, java.Addr, conn.ClientConfig{Wire: hadoop.Wire{}})
	require.NoError(t, err)

	ls := func(args ...string) (string, error) {
		var out strings.Builder
		err := run(ctx, append([]string{"ls", "-namenode", java.Addr}, args...), &out)
		return out.String(), err
	}
	modeAndParents := append(protowire.AppendBytes([]byte{2<<3 | 2}, protowire.AppendVarint([]byte{1 << 3}, 0o750)), 3<<3, 1)
	for _, path := range []string{"/data/a", "/data/b/deep", "/data/c", "/data/é\x1b"} {
		made, err := mkdirs.Call(ctx, owner, request(path, modeAndParents...))
		require.NoError(t, err)
		require.True(t, made.Value)
	}
	listing, err := ls("/data")
	require.NoError(t, err)
	assert.Regexp(t, `^drwxr-x--- ".+" 0 "é\\x1b"\n(drwxr-x--- ".+" 0 "[abc]"\n){3}$`, listing)

	_, err = ls("-user", "mallory", "/data")
	require.ErrorIs(t, err, hadoop.ErrAccessControl)
	require.ErrorIs(t, err, dispatch.Denied)
	_, err = remove.Call(ctx, owner, request("/data/b", 2<<3, 0))
	require.ErrorIs(t, err, dispatch.Kind("org.apache.hadoop.fs.PathIsNotEmptyDirectoryException"))
	assert.Equal(t, dispatch.Failed, dispatch.OutcomeOf(err))

	removed, err := remove.Call(ctx, owner, request("/data", 2<<3, 1))
	require.NoError(t, err)
	require.True(t, removed.Value)
	_, err = ls("/data")
	require.ErrorIs(t, err, fs.ErrNotExist)
}
