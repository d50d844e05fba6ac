package cluster_test

import (
	"context"
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/dispatch"
	"github.com/stagecoach/stagecoach/registry/cluster"
)

func (w *world) put(key string, value []byte) {
	require.NoError(w, w.store.Commit(w.Context(), []cluster.Write{{Key: key, Value: value}}))
}

func (w *world) encode(v any) []byte {
	value, err := cbor.Marshal(v)
	require.NoError(w, err)
	return value
}

func TestAStoreOfFormat1OpensWhole(t *testing.T) {
	golden, err := os.ReadFile("testdata/format1.txt")
	require.NoError(t, err)
	inWorld(t, func(w *world) {
		for line := range strings.Lines(string(golden)) {
			fields := strings.Fields(line)
			value, err := hex.DecodeString(fields[1])
			require.NoError(w, err)
			w.put(fields[0], value)
		}
		w.config.Version = 1
		n := w.join()
		time.Sleep(2 * time.Second) // the stored node was leaving, so only its silence evicts it

		repeat := dispatch.WithHeader(dispatch.WithHeader(w.Context(), "cluster-call", "CALLER 4 3"), "cluster-repeat", "2 0")
		answer, err := addOnce.Call(repeat, dispatch.Key(w.direct(n), "jack"), entry{ID: 2})
		require.NoError(w, err)
		assert.Equal(w, 2, answer)
		time.Sleep(time.Minute)
		assert.Equal(w, ledger{Entries: []int{1, 2}, Fired: []int{7}}, w.read(n.service, "jack"))
	})
}

func TestAnUnknownFormatStopsJoin(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put("Ledgers/meta", w.encode(map[string]any{"format": 2, "hash": "other", "shards": 1024}))
		before := w.store.under("")
		n := w.prepare()
		began := time.Now()
		assert.ErrorContains(w, cluster.Join(w.Context(), n.sys, n.service, n.address), "unknown format: it is number 2")
		assert.Less(w, time.Since(began), time.Second)
		assert.Equal(w, before, w.store.under(""))
	})
}

func TestJoinSaysWhyTheStoreKeptItWaiting(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.prepare()
		n.store.set(storeFails)
		err := cluster.Join(w.Context(), n.sys, n.service, n.address)
		assert.ErrorIs(w, err, context.DeadlineExceeded)
		assert.ErrorIs(w, err, errStore)
		time.AfterFunc(time.Second, n.heal)
		assert.NoError(w, cluster.Join(w.Context(), n.sys, n.service, n.address))
	})
}

func TestAnUnreadableRecordFailsOnlyItsKeyAndIsKept(t *testing.T) {
	inWorld(t, func(w *world) {
		n := w.join()
		w.add(n.service, "jack", 1)
		w.kill(n)
		row := w.store.under("Ledgers/key/")[0].Key
		n = w.join()
		otherType := w.encode(map[string]any{"state": w.encode(map[string]any{"Entries": "text"})})
		for _, value := range [][]byte{[]byte("\xffgarbage"), otherType} {
			w.put(row, value)
			_, err := add.Call(w.Context(), dispatch.Key(n.service, "jack"), entry{ID: 2})
			assert.ErrorContains(w, err, `the record of "jack" is unreadable`)
			assert.Equal(w, dispatch.NotRun, dispatch.OutcomeOf(err))
			w.add(n.service, "jill", 1)
			assert.Equal(w, value, w.store.under(row)[0].Value)
		}
	})
}

func TestAKeyIsAnyBytes(t *testing.T) {
	inWorld(t, func(w *world) {
		keys := []string{"a/b", "\x00", "\xff\xfe", "../meta", strings.Repeat("é", 512)}
		n := w.join()
		for _, key := range keys {
			_, err := add.Call(w.Context(), dispatch.Key(n.service, key), entry{ID: 299, Remind: true})
			require.NoError(w, err)
		}
		w.kill(n)
		proxy, _ := w.lookup(w.start(1)[0])
		for _, key := range keys {
			assert.Equal(w, ledger{Entries: []int{299}, Fired: []int{299}}, w.read(proxy, key))
		}
	})
}
