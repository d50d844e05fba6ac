package zookeeper_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor/actortest"
	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry"
	"github.com/stagecoach/stagecoach/registry/internal/zktest"
	"github.com/stagecoach/stagecoach/registry/zookeeper"
)

func TestEnsembleThatRefusesSaysWhy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, zktest.Start(t, 1, "enforceQuota=true", "enforce.auth.enabled=true", "enforce.auth.schemes=digest"))

	_, err := registry.Bind(t.Context(), f.sys, f.open(zookeeper.Config{}), "Hello", "a:1")
	assert.ErrorIs(t, err, dispatch.Unauthenticated)
	assert.ErrorContains(t, err, "requires a login")

	reg, raw := f.open(zookeeper.Config{User: "ada", Password: "secret"}), f.raw()
	require.NoError(t, raw.AddAuth("digest", []byte("ada:secret")))
	quota := "/zookeeper/quota" + f.root
	for _, node := range [][2]string{
		{f.root}, {quota},
		{quota + "/zookeeper_limits", "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=3"},
		{quota + "/zookeeper_stats", "count=0,bytes=0"},
	} {
		must(raw.Create(node[0], []byte(node[1]), zk.FlagPersistent, zk.WorldACL(zk.PermAll)))
	}
	f.bind(reg, "a:1")
	_, err = registry.Bind(t.Context(), f.sys, reg, "Hello", "b:1")
	assert.ErrorIs(t, err, dispatch.Denied)
	assert.ErrorContains(t, err, "quota")
}

func readFrame(c net.Conn) ([]byte, error) {
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	return frame, err
}

func writeFields(c net.Conn, fields ...any) {
	for _, field := range fields {
		_ = binary.Write(c, binary.BigEndian, field) // the next read tells of a failure
	}
}

// shakeHands grants a session with that time-out.
func shakeHands(c net.Conn, milliseconds int32) {
	writeFields(c, int32(36), int32(0), milliseconds, int64(1), int32(16), [16]byte{})
}

// answering is a server that has no nodes, and gives requests of these kinds to answer.
func answering(ops []uint32, answer func(c net.Conn, id []byte)) func(net.Conn) {
	const noNode = -101
	return func(c net.Conn) {
		shakeHands(c, 5000)
		for {
			request, err := readFrame(c)
			switch {
			case err != nil:
				return
			case slices.Contains(ops, binary.BigEndian.Uint32(request[4:])):
				answer(c, request[:4])
			case binary.BigEndian.Uint32(request[4:]) == 9: // a sync
				writeFields(c, int32(20), request[:4], int64(1), int32(0), int32(0))
			default:
				writeFields(c, int32(16), request[:4], int64(1), int32(noNode))
			}
		}
	}
}

func refusing(ops []uint32, code int32) func(net.Conn) {
	return answering(ops, func(c net.Conn, id []byte) { writeFields(c, int32(16), id, int64(1), code) })
}

func TestEveryOperationSaysWhyItFailedAndNothingSpins(t *testing.T) {
	exists, createAndList := []uint32{3}, []uint32{1, 12}
	for want, c := range map[string]struct {
		dialErr  error
		serve    func(net.Conn)
		code     dispatch.Code
		maxDials int64 // in a minute
	}{
		"the certificate has expired": {dialErr: errors.New("the certificate has expired"), code: dispatch.Unavailable, maxDials: 250},
		`starts "HTTP", is not ZooKeeper's`: {
			serve: func(c net.Conn) { writeFields(c, []byte("HTTP/1.1 400 Bad Request\r\n\r\n")) }, code: dispatch.Unavailable, maxDials: 250,
		},
		"is not ZooKeeper's":                     {serve: func(c net.Conn) { shakeHands(c, 0) }, code: dispatch.Unavailable, maxDials: 250},
		"closed the connection in the handshake": {serve: func(net.Conn) {}, code: dispatch.Unavailable, maxDials: 250},
		"ended right after the handshake":        {serve: func(c net.Conn) { shakeHands(c, 5000) }, code: dispatch.Unavailable, maxDials: 250},
		"no answer within":                       {serve: func(c net.Conn) { _, _ = readFrame(c) }, code: dispatch.Unavailable, maxDials: 50},
		"requires a login":                       {serve: refusing(exists, -124), code: dispatch.Unauthenticated, maxDials: 15},
		"unknown error: -999":                    {serve: refusing(createAndList, -999), code: dispatch.Unavailable, maxDials: 1},
		"over the limit of 16 MiB": {code: dispatch.TooLarge, maxDials: 1, serve: answering(createAndList, func(c net.Conn, id []byte) {
			writeFields(c, int32(16+16<<20), id, int64(1), int32(0), make([]byte, 16<<20))
		})},
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var dials atomic.Int64
				sys, start := actortest.NewSystem(t), time.Now()
				reg := must(zookeeper.Config{Dialer: func(context.Context, string, string) (net.Conn, error) {
					dials.Add(1)
					if c.dialErr != nil {
						return nil, c.dialErr
					}
					near, far := net.Pipe()
					go func() {
						defer far.Close()
						if _, err := readFrame(far); err == nil {
							c.serve(far)
						}
					}()
					return near, nil
				}}.Open(sys, "zk://zk.test"))
				proxy := must(registry.LookupIn(sys, reg, "Hello", registry.Config{}))
				for name, op := range map[string]func(context.Context) error{
					"List":   func(ctx context.Context) error { _, err := reg.List(ctx); return err },
					"Unbind": func(ctx context.Context) error { return reg.Unbind(ctx, "Hello") },
					"a call": func(ctx context.Context) error { _, err := increment.Call(ctx, proxy, 1); return err },
					"Bind": func(ctx context.Context) error {
						_, err := registry.Bind(ctx, sys, reg, "Hello", "a:1")
						return err
					},
				} {
					ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
					err := op(ctx)
					cancel()
					assert.ErrorContains(t, err, want, name)
					if name != "Bind" {
						assert.ErrorIs(t, err, c.code, name)
					}
				}
				time.Sleep(time.Minute - time.Since(start))
				assert.LessOrEqual(t, dials.Load(), c.maxDials)
			})
		})
	}
}
