package harness

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Table renders the medians as an aligned Markdown table, followed by the verdicts.
func (r Result) Table() string {
	cells := [][]string{{"library"}}
	for _, m := range r.Columns {
		cells[0] = append(cells[0], m.Heading)
	}
	for _, row := range r.Rows {
		cells = append(cells, row.cells(r.Columns))
	}
	var b strings.Builder
	fmt.Fprintf(&b, "### %s %s: %s\n\n%s\n", r.Suite, r.Workload, r.About, align(cells))
	for _, v := range r.Verdicts {
		fmt.Fprintln(&b, "-", v)
	}
	return b.String()
}

func (r Row) cells(columns []Metric) []string {
	line := []string{r.Peer}
	if r.Floor {
		line[0] += " (floor)"
	}
	for _, m := range columns {
		value, ok := r.Median[m.Key]
		switch {
		case ok:
			line = append(line, Number(value))
		case r.Error != "":
			line = append(line, "failed")
		default:
			line = append(line, "-")
		}
	}
	return line
}

func (v Verdict) String() string {
	switch {
	case v.Status == Unmeasured:
		return fmt.Sprintf("%s: %s", v.Status, v.Target)
	case v.Peer == "":
		return fmt.Sprintf("%s: %s; got %s", v.Status, v.Target, Number(v.Got))
	default:
		return fmt.Sprintf("%s: %s; got %sx %s", v.Status, v.Target, Number(v.Got), v.Peer)
	}
}

func align(cells [][]string) string {
	widths := make([]int, len(cells[0]))
	for _, line := range cells {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var b strings.Builder
	for n, line := range cells {
		fmt.Fprintf(&b, "| %-*s |", widths[0], line[0])
		for i := 1; i < len(line); i++ {
			fmt.Fprintf(&b, " %*s |", widths[i], line[i])
		}
		if n == 0 {
			b.WriteString("\n|" + strings.Repeat("-", widths[0]+2) + "|")
			for _, width := range widths[1:] {
				b.WriteString(strings.Repeat("-", width+1) + ":|")
			}
		}
		b.WriteByte('\n')
	}
	return b.String()
}

// Number formats a figure with three digits or more, and commas between the thousands.
func Number(v float64) string {
	switch size := math.Abs(v); {
	case size > 0 && size < 0.005:
		return strconv.FormatFloat(v, 'f', 4, 64)
	case size < 10:
		return strconv.FormatFloat(v, 'f', 2, 64)
	case size < 100:
		return strconv.FormatFloat(v, 'f', 1, 64)
	}
	s := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}
