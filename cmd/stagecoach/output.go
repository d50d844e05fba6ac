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
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// clean escapes all that does not print, so that a peer's text can neither drive
// the terminal nor start a line of its own. Its escapes are valid in JSON.
func clean(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for {
		i := strings.IndexFunc(text, unprintable)
		if i < 0 {
			out.WriteString(text)
			return out.String()
		}
		out.WriteString(text[:i])
		r, size := utf8.DecodeRuneInString(text[i:])
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
		text = text[i+size:]
	}
}

func unprintable(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == '\x7f'
	}
	joiner := r == '\u200c' || r == '\u200d' // emoji and some scripts need these
	return r == utf8.RuneError || !strconv.IsGraphic(r) && !joiner
}

func (s *session) printJSON(v any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	return s.printCompactJSON(bytes.TrimSpace(text.Bytes()))
}

// printCompactJSON prints a value on one line with -json, and else indented.
func (s *session) printCompactJSON(text []byte) error {
	var out bytes.Buffer
	line := clean(string(text))
	if s.json {
		out.WriteString(line)
	} else if err := json.Indent(&out, []byte(line), "", "  "); err != nil {
		return err
	}
	out.WriteByte('\n')
	_, err := out.WriteTo(s.stdout)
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
