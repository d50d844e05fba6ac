package main

import (
	"encoding/json"
	"encoding/xml"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/bench/harness"
)

func row(peer string, rate float64) harness.Row {
	return harness.Row{Peer: peer, Median: harness.Values{harness.Rate.Key: rate}}
}

var winning = []harness.Row{row("grpc-go", 50_000), row(harness.Subject, 1_250_000)}

// report returns a run's output, with the same rows in each workload.
func report(t *testing.T, gogc string, workloads []workload, rows ...harness.Row) string {
	var results []harness.Result
	for _, w := range workloads {
		results = append(results, harness.Result{Suite: w.suite, Workload: w.name, About: w.name, Rows: rows})
	}
	data, err := json.Marshal(map[string]any{
		"go": "go1.26", "platform": "linux/amd64", "gomaxprocs": 2, "gogc": gogc, "rounds": 5, "time": "1s", "results": results,
	})
	require.NoError(t, err)
	return string(data)
}

type picture struct {
	Headings []string   `xml:"text"`
	Bars     []drawnBar `xml:"g"`
}

type drawnBar struct {
	Class  string   `xml:"class,attr"`
	Labels []string `xml:"text"`
	Rect   rect     `xml:"rect"`
}

type rect struct {
	Width int `xml:"width,attr"`
}

func draw(t *testing.T, input string) (p picture) {
	var out strings.Builder
	require.NoError(t, run(strings.NewReader(input), &out))
	require.NoError(t, xml.Unmarshal([]byte(out.String()), &p))
	return p
}

func TestALossIsDrawnToScaleBehindTheBestPeer(t *testing.T) {
	floor := row("socket", 90_000)
	floor.Floor = true
	p := draw(t, report(t, "100", charted, row(harness.Subject, 20_000), row("grpc-go", 4_000), row("thrift", 40_000), floor))

	require.Len(t, p.Bars, 3*len(charted))
	assert.Equal(t, []drawnBar{
		{"peer", []string{"thrift", "40,000"}, rect{longestBar}},
		{"subject", []string{"stagecoach", "20,000"}, rect{longestBar / 2}},
		{"peer", []string{"grpc-go", "4,000"}, rect{longestBar / 10}},
	}, p.Bars[:3])
	assert.Contains(t, p.Headings, "64x64B: 0.50x thrift")
}

func TestSeveralRunsMakeOneChart(t *testing.T) {
	p := draw(t, report(t, "100", charted[4:], winning...)+"\n"+report(t, "100", charted[:4], winning...))

	assert.Equal(t, draw(t, report(t, "100", charted, winning...)), p)
	assert.Equal(t, []string{"stagecoach", "1,250,000"}, p.Bars[0].Labels)
	assert.Contains(t, p.Headings, "256clients: 25.00x grpc-go")
	assert.Contains(t, p.Headings, "go1.26 linux/amd64, GOMAXPROCS=2, GOGC=100, median of 5 × 1s")
}

func TestTextStaysText(t *testing.T) {
	const markup = `</text><b a="&">`
	p := draw(t, report(t, markup, charted, row(markup+"\x1b", 2), row(harness.Subject, 1)))

	assert.Equal(t, markup+"\uFFFD", p.Bars[0].Labels[0])
	assert.Contains(t, p.Headings[1], markup)
}

func TestBadInputDrawsNothingAndSaysWhy(t *testing.T) {
	failed := harness.Row{Peer: "thrift", Error: "wrong reply"}
	for _, c := range []struct{ input, want string }{
		{"", "rpc 64x64B: the input lacks this workload"},
		{"| library |", "not the output of go run . -json"},
		{report(t, "100", charted[:4], winning...), "go run . -suite wide -only 8x1MiB -json"},
		{report(t, "100", charted, winning[0]), "needs stagecoach and at least one peer"},
		{report(t, "100", charted, winning[1]), "needs stagecoach and at least one peer"},
		{report(t, "100", charted, winning[0], winning[1], failed), `"thrift" has no rate: "wrong reply"`},
		{report(t, "100", charted[:4], winning...) + report(t, "800", charted[4:], winning...), "the runs differ"},
	} {
		var out strings.Builder
		assert.ErrorContains(t, run(strings.NewReader(c.input), &out), c.want)
		assert.Empty(t, out.String())
	}
}
