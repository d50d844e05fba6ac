package main

import (
	"fmt"
	"html"
	"slices"
	"strconv"
	"strings"

	"github.com/stagecoach/stagecoach/bench/harness"
)

// The layout, in pixels.
const (
	columns    = 2
	margin     = 20
	panelWidth = 400
	nameWidth  = 90
	longestBar = 210
	line       = 20
	width      = columns*panelWidth + margin
)

// The chart has a background of its own, since a page's theme need not be the browser's.
const style = `<style>
svg { font: 13px system-ui, sans-serif; --paper: #fff; --ink: #1f2328; --peer: #8c959f; --subject: #0969da }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --peer: #6e7681; --subject: #58a6ff } }
text { fill: var(--ink) }
rect { fill: var(--peer) }
.paper { fill: var(--paper) }
.subject rect { fill: var(--subject) }
.subject, .title { font-weight: bold }
.end { text-anchor: end }
</style>
`

func (c chart) svg() string {
	bars := 0
	for _, p := range c.panels {
		bars = max(bars, len(p.bars))
	}
	panelHeight := (bars + 2) * line
	top := margin + 3*line
	height := top + (len(c.panels)+columns-1)/columns*panelHeight - line

	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d">`+"\n", width, height)
	b.WriteString(style + `<rect class="paper" width="100%" height="100%" rx="6"/>` + "\n")
	text(&b, "title", margin, margin+line/2, "Echo calls per second: longer is better, and each workload has its own scale")
	text(&b, "", margin, margin+line/2+line, c.String())
	for i, p := range c.panels {
		p.draw(&b, margin+i%columns*panelWidth, top+i/columns*panelHeight)
	}
	return b.String() + "</svg>\n"
}

func (p panel) draw(b *strings.Builder, x, y int) {
	subject, best := p.bars[slices.IndexFunc(p.bars, bar.isSubject)], p.bars[slices.IndexFunc(p.bars, bar.isPeer)]
	text(b, "title", x, y, fmt.Sprintf("%s: %.2fx %s", p.title, subject.rate/best.rate, best.library))
	for _, bar := range p.bars {
		y += line
		class := "peer"
		if bar.isSubject() {
			class = "subject"
		}
		length := max(1, int(longestBar*(bar.rate/p.bars[0].rate)))
		fmt.Fprintf(b, "<g class=%q>\n", class)
		text(b, "end", x+nameWidth-6, y, bar.library)
		fmt.Fprintf(b, `<rect x="%d" y="%d" width="%d" height="14"/>`+"\n", x+nameWidth, y-12, length)
		text(b, "", x+nameWidth+length+6, y, harness.Number(bar.rate))
		b.WriteString("</g>\n")
	}
}

func text(b *strings.Builder, class string, x, y int, s string) {
	printable := strings.Map(func(r rune) rune { // XML cannot carry control characters, even escaped
		if !strconv.IsPrint(r) {
			return '\uFFFD'
		}
		return r
	}, s)
	fmt.Fprintf(b, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y, html.EscapeString(printable))
}
