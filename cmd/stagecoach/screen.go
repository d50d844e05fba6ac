package main

import (
	"bufio"
	"fmt"
	"strings"

	"golang.org/x/term"
)

// takeScreen switches the terminal to a screen of its own, on which q or Ctrl-C
// calls quit. It returns the way back.
func (s *session) takeScreen(quit func()) (restore func()) {
	const enter, leave = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l" // screen, cursor, wrapping
	fmt.Fprint(s.stdout, enter)
	var cooked *term.State
	fd, ok := terminal(s.stdin)
	if ok {
		cooked, _ = term.MakeRaw(fd) // without it, Ctrl-C still works as a signal
		go func() {
			defer quit()
			for keys := bufio.NewReader(s.stdin); ; {
				if key, err := keys.ReadByte(); err != nil || key == 'q' || key == 3 {
					return
				}
			}
		}()
	}
	return func() {
		fmt.Fprint(s.stdout, leave)
		if cooked != nil {
			_ = term.Restore(fd, cooked)
		}
	}
}

// draw fits the sections on the screen, by shortening the longest. An alarming one may
// keep a quarter of the screen.
func (s *session) draw(fd int, sections []section) error {
	_, height, err := term.GetSize(fd)
	if err != nil || height == 0 {
		height = 24
	}
	room := func(s section, most int) int {
		if s.alarming {
			most = max(most, height/4)
		}
		return min(len(s.table), most)
	}
	need := func(most int) (lines int) {
		for _, section := range sections {
			lines += room(section, most) + 1
		}
		return lines - 1
	}
	most := height
	for most > 2 && need(most) > height {
		most--
	}

	var lines []string
	for _, section := range sections {
		style, all, shown := "", section.lines(), room(section, most)
		if section.alarming {
			style = "\x1b[31m"
		}
		all[0] = "\x1b[1m" + all[0]
		if len(all) > shown {
			all[0] += fmt.Sprintf("  (%d of %d)", shown-1, len(all)-1)
		}
		for _, line := range all[:shown] {
			lines = append(lines, style+line+"\x1b[m")
		}
		lines = append(lines, "")
	}
	_, err = fmt.Fprint(s.stdout, "\x1b[H", strings.Join(lines[:min(len(lines), height)], "\x1b[K\r\n"), "\x1b[J")
	return err
}
