package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheLogTellsHowTheTreeHeals(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")

	// The system logs an escalation while the restart goes on, so its place varies.
	escalation := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "escalated") })
	require.Positive(t, escalation)
	require.Contains(t, lines[escalation], "restart limit reached: /station/sensor")
	require.Equal(t, []string{
		`INF up actor=/station/display`,
		`INF up actor=/station/sensor`,
		`INF 20 °C actor=/station/display count=1`,
		`ERR actor crashed error="below absolute zero" actor=/station/sensor`,
		`INF down actor=/station/sensor`,
		`INF up actor=/station/sensor`,
		`INF 21 °C actor=/station/display count=2`,
		`ERR actor crashed error="below absolute zero" actor=/station/sensor`,
		`INF down actor=/station/sensor`,
		`INF down actor=/station/display`,
		`INF up actor=/station/display`,
		`INF up actor=/station/sensor`,
		`INF 22 °C actor=/station/display count=1`,
		`INF down actor=/station/sensor`,
		`INF down actor=/station/display`,
	}, slices.Delete(lines, escalation, escalation+1))
}
