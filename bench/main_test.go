package main

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/bench/harness"
)

func TestMain(m *testing.M) {
	harness.RunIfChild()
	os.Exit(m.Run())
}

func TestEveryEntryFillsItsColumns(t *testing.T) {
	for _, suite := range harness.SuiteNames() {
		t.Run(suite, func(t *testing.T) {
			o := harness.Options{Suites: []string{suite}, Rounds: 1, Time: 10 * time.Millisecond, Shrink: 200}
			rows := 0
			require.NoError(t, harness.Run(t.Context(), o, func(r harness.Result) {
				for _, row := range r.Rows {
					rows++
					require.Empty(t, row.Error, "%s, %s", r.Workload, row.Peer)
					for _, column := range r.Columns {
						assert.Contains(t, row.Median, column.Key, "%s, %s", r.Workload, row.Peer)
					}
				}
			}))
			assert.Positive(t, rows)
		})
	}
}
