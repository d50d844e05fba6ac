package page_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

func TestTheFilterNarrowsOnlyTheTreeAndOutlastsAReload(t *testing.T) {
	s := newSite(t)
	s.pool(dispatch.Spec{Name: "Payments"}).start(1, "", hang)
	spawn(t, s.sys, "mailer", hang, hang, hang)
	carts := s.carts()
	carts.call("cart-7", succeed)
	carts.call("cart-8", succeed)
	p := s.open()
	p.shows("#verdict", "^2 problems$")

	p.filter("payments")
	p.shows("#tree .name", `^system\nPayments\nhandler#\d+$`)
	const oneCart = `^system\nCart\nkey cart-7#\d+$`
	for _, typed := range []string{"CART-7", "cart-7 ", "Cart/cart-7"} {
		p.filter("nothing")
		p.shows("#tree", "^No path matches.$")
		p.filter(typed)
		p.shows("#tree .name", oneCart)
	}

	p.eval("window.old = true")
	p.do("Page.reload", params{})
	p.until("window.old === undefined")
	p.shows("#tree .name", oneCart)
	assert.Equal(t, "Cart/cart-7", p.eval(`one("#match").value`))
	p.shows("#verdict.bad", "^2 problems$")
	p.shows("#alerts .problem code", "^/Payments\n/mailer$")
}

func TestAPausedPageFiltersTheDataThatItHas(t *testing.T) {
	s := newSite(t)
	mailer := spawn(t, s.sys, "mailer", hang, hang, hang)
	spawn(t, s.sys, "other")
	p := s.open()
	p.shows("#verdict", "^1 problem$")
	p.click("#pause")
	assert.NoError(t, mailer.Stop(t.Context()))

	p.filter("mail")
	p.shows("#alerts li", `Paused The data is from [\d: -]+, ([2-9]|\d\d) s ago`) // longer than a poll
	assert.Equal(t, "system\nmailer", p.text("#tree .name"))
	assert.Equal(t, "paused: 1 problem", p.text("#verdict"))

	p.click("#pause")
	p.shows("#verdict", "^healthy$")
	p.shows("#tree", "^No path matches.$")
}

func TestAClickAndASelectionOutlastARefresh(t *testing.T) {
	s := newSite(t)
	carts := s.carts()
	carts.start(1, "b", hang)
	repeat(t, func() { carts.call("a", succeed) })
	p := s.open()
	refresh := func(name string) {
		spawn(t, s.sys, name)
		p.shows("#tree", name)
	}

	const toggle = `button[data-key="/Cart"]`
	p.mouse("mousePressed", toggle)
	refresh("first")
	p.mouse("mouseReleased", toggle)
	assert.Equal(t, "false", p.eval(fmt.Sprintf(`one(%q).ariaExpanded`, toggle)))

	// The time in this text changes with each snapshot.
	p.shows("#alerts .problem", "Stuck")
	const selectAll = `getSelection().selectAllChildren(one(%q)); String(getSelection())`
	selected := p.eval(fmt.Sprintf(selectAll, `#alerts [data-key^="Stuck"]`))
	refresh("second")
	assert.Equal(t, selected, p.eval(`String(getSelection())`))

	// This row is about to overtake the one above it.
	p.shows(`[data-key="Busiest keys"] tr`, `\na Cart 0 .*\nb Cart 0 `)
	assert.Equal(t, "b", p.eval(fmt.Sprintf(selectAll, `[data-key="Busiest keys"] tr[data-key$=b] td`)))
	carts.start(30, "b", hang)
	p.shows(`[data-key="Busiest keys"] tr`, `\nb Cart 30 .*\na Cart `)
	assert.Equal(t, "b", p.eval(`String(getSelection())`))
}

func TestNothingIsClippedAtAnyWidth(t *testing.T) {
	s := newSite(t)
	shop, carts := s.pool(dispatch.Spec{Name: "Shop", Handlers: 8}), s.carts()
	server := must(conn.Listen(s.sys, "127.0.0.1:0", conn.ServerConfig{}, shop.Service, carts.Service))
	client := must(conn.Dial(s.sys, server.Addr().String(), conn.ClientConfig{}))
	repeat(t, func() { _, _ = shop.method.Call(t.Context(), client, fail) })
	carts.start(20, "cart-7", hang)
	carts.call("cart-8", "out of stock")
	p := s.open()
	p.shows(".service .label", `failed/s\nCart 1 stuck`)
	p.shows(".service", `\d busy, limit [1-8] `)
	assert.Contains(t, p.text("#legend"), "stuck, full or down")

	for _, width := range []int{400, 800, 1280} {
		p.resize(width)
		assert.Empty(t, p.eval(`all("html, header, #totals *, section, .stage, .figure, .note, .axes, .axes *, .label, .row, .scroll")
			.filter((e) => !e.matches(".stages .into") && e.scrollWidth > e.clientWidth + 1 && e.clientWidth > 0)
			.map((e) => e.tagName + " " + e.innerText.slice(0, 40)).join("; ")`), "at %d px", width)
		p.screenshot(fmt.Sprint(width))
	}
}
