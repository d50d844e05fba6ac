package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"golang.org/x/term"
)

// clean escapes all that does not print, so that a peer's text can neither drive
// the terminal nor start a line of its own. Its escapes are valid in JSON.
func clean(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) || r == '\u200c' || r == '\u200d' { // the joiners of emoji and of some scripts
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// printJSON prints v on one line with -json, and else indented.
func (s *session) printJSON(v any) error {
	var compact, out bytes.Buffer
	e := json.NewEncoder(&compact)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		return err
	}
	line := clean(strings.TrimSpace(compact.String()))
	if s.json {
		out.WriteString(line)
	} else if err := json.Indent(&out, []byte(line), "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(s.stdout, &out)
	return err
}

// table holds rows of cleaned cells.
type table [][]string

func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = clean(fmt.Sprint(cell))
	}
	*t = append(*t, row)
}

func (t table) lines() (lines []string) {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range t {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	w.Flush()
	for line := range strings.Lines(out.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

func (s *session) printLines(lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(s.stdout, line); err != nil {
			return err
		}
	}
	return nil
}

// brief rounds d to three digits.
func brief(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

// terminal returns the descriptor of a stream that is a terminal.
func terminal(stream any) (fd int, ok bool) {
	f, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(f.Fd()), term.IsTerminal(int(f.Fd()))
}

// status shows a line of progress: in place on a terminal, and else below the last.
func status(w io.Writer, line string) {
	if _, ok := terminal(w); ok {
		fmt.Fprint(w, "\r\x1b[K", line)
	} else if line != "" {
		fmt.Fprintln(w, line)
	}
}
