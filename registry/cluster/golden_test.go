package cluster

import (
	"encoding/hex"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The golden file holds one of each row, with every field set. It must never change:
// a new format gets a new number and a file of its own.
func TestRowsAreWrittenAsInTheGoldenFile(t *testing.T) {
	l, written := layout("Ledgers/"), time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	meta := format
	meta.ID = "STORE"
	due := reminder{
		ID: 0xabcdef, Name: "soon", At: written.Add(time.Minute).UnixMicro(),
		Method: "Ledgers/1/fire", Headers: map[string]string{"tenant": "blue"}, Request: []byte{7}, Failures: 1,
	}
	jack := record{
		Version: 1, State: []byte("\xa1\x67Entries\x82\x01\x02"), Reminders: []reminder{due}, Dropped: moment{1, 5},
		Receipts: []receipt{{Call: callID{"CALLER", 4, 3}, Written: moment{2, written.UnixNano()}, Answered: true, Response: []byte{2}}},
	}
	rows := []Row{
		{l.due(shardOf("jack"), due), dueRows.encode(dueRow{"jack", due})},
		{l.record("jack"), records.encode(jack)},
		{l.meta(), metaRows.encode(meta)},
		{l.node("OLD"), nodeRows.encode(nodeRow{Address: "127.0.0.1:7001", Counter: 9, Version: 1, Leaving: true})},
	}
	for shard := range shards {
		row := shardRow{}
		if shard == shardOf("jack") {
			row = shardRow{Owner: "OLD", Epoch: 2, Version: 1, Evicted: "OLDER", Dropped: moment{1, 3}}
		}
		rows = append(rows, Row{l.shard(shard), shardRows.encode(row)})
	}
	golden, err := os.ReadFile("testdata/format1.txt")
	require.NoError(t, err)
	fields := strings.Fields(string(golden))
	require.Len(t, fields, 2*len(rows))
	for i, row := range rows {
		value, err := hex.DecodeString(fields[2*i+1])
		require.NoError(t, err)
		var want, got any // the order of a map's entries is no part of the format
		require.NoError(t, errors.Join(cbor.Unmarshal(value, &want), cbor.Unmarshal(row.Value, &got)))
		assert.Equal(t, fields[2*i], row.Key)
		assert.Equal(t, want, got, row.Key)
	}
}
