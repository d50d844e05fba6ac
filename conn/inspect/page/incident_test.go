package page_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stagecoach/stagecoach/actor"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/conn/inspect"
	"github.com/stagecoach/stagecoach/dispatch"
)

// These tests look at the page as the person on call would.

func TestRefusalsFailuresAndTheEndOfTheSystemAreProblems(t *testing.T) {
	s := newSite(t)
	narrow, broken := s.pool(dispatch.Spec{Name: "Narrow", Handlers: 1, Queue: 1}), s.pool(dispatch.Spec{Name: "Broken"})
	p := s.open()
	p.shows("#verdict", "^healthy$")
	const top = `one("main").getBoundingClientRect().top`
	before := p.eval(top)

	repeat(t, func() { narrow.start(25, "", slowWork) })
	repeat(t, func() { broken.call("", fail) })
	p.shows("#alerts li", `Refusing /Narrow Narrow.work refused (9\d|100)% of \d+ calls in 10s: .*overloaded`)
	p.shows("#alerts li", `Failing /Broken Broken.work failed 100% of \d+ calls in 10s: the disk is on fire`)
	p.shows("#verdict.bad", `^\d problems$`)
	assert.Equal(t, before, p.eval(top), "the alerts move nothing")

	require.NoError(t, s.sys.Stop(t.Context()))
	p.shows("#alerts .problem", "^Ended / the system has ended: it was stopped$")
	p.shows("#verdict.bad", "^1 problem$")
}

func TestAFrozenProcessGetsAWarningAndTheAgeOfItsData(t *testing.T) {
	s := newSite(t)
	shop := s.pool(dispatch.Spec{Name: "Shop"})
	repeat(t, func() { shop.call("", succeed) })
	p := s.open()
	p.shows("#totals", `calls/s [1-9]`)

	func() {
		s.frozen.Lock()
		defer s.frozen.Unlock()
		p.shows("#alerts li", `Stale No answer \(the server is silent\). The data is from [\d: -]+, [\d.]+ s ago`)
		p.shows("#verdict", "^no answer$")
		p.shows("#totals", "calls/s –")
	}()
	p.shows("#verdict", "^healthy$")
}

func TestAHandlersPanicShowsWithItsKeyTextAndCount(t *testing.T) {
	s := newSite(t)
	carts, pool := s.carts(), s.pool(dispatch.Spec{Name: "Pool"})
	p := s.open()
	carts.call("cart 7", "out of stock")
	carts.call("cart 7", "out of stock")
	carts.call("cart 7", succeed)
	pool.call("", "nil map")

	p.shows("#crashes li", `2 times /Cart, key cart 7 panic: out of stock`)
	p.shows("#crashes li", `1 time /Pool/handler panic: nil map`)
	p.shows("#tree li:has(> .row > .dot.warn)", `(?m)^key cart%207#\d+ 2 crashes panic: out of stock`)
	p.shows("#tree li:has(> .row > .dot.warn)", `(?m)^Pool 1 crash panic: nil map`)
	repeat(t, func() { carts.call("cart 8", "no such item") })
	p.shows("#alerts li", `Crashed /Cart the key "cart 8": panic: no such item \(\d+ times?\)`)
}

func TestCrashesAreListedNewestFirstWithTimesAndWholeTexts(t *testing.T) {
	s := newSite(t)
	const markup = `<img src=/x onerror=alert(1)>`
	long := strings.Repeat("a long story ", 60) + markup
	first, second, third := spawn(t, s.sys, "first"+markup), spawn(t, s.sys, "second"), spawn(t, s.sys, "third")
	for i, ref := range []actor.Ref[string]{second, first, third} {
		require.NoError(t, ref.Send(t.Context(), long))
		require.Eventually(t, func() bool { return len(s.sys.Snapshot().Crashes) > i }, patience, time.Millisecond)
	}
	p := s.open()
	assert.Equal(t, "/third\n/first"+markup+"\n/second", p.text("#crashes code"))
	assert.Regexp(t, `^[\d -]*\d\d:\d\d:\d\d [\d.]+ (s|min) ago 1 time /third panic: `+strings.TrimSuffix(long, markup), p.text("#crashes li:first-child"))
	assert.Equal(t, "panic: "+long, p.text("#crashes li:first-child .crash"))
	assert.Equal(t, "true", p.eval(`all(".crash").every((e) => e.scrollWidth <= e.clientWidth)`), "no text is cut")
	assert.Equal(t, "0", p.eval(`all("img").length`), "names and errors stay text")
}

func TestAKeysBacklogShowsInItsRowAndAmongTheBusiestKeys(t *testing.T) {
	s := newSite(t)
	carts := s.carts()
	for i := range 30 {
		carts.call(fmt.Sprint("idle-", i), succeed)
	}
	carts.start(100, "hot", hang)
	p := s.open()
	p.shows("#tree .row", `key hot#\d+ stuck \S+ (s|min) 99 waiting running Cart.work`)
	p.shows(`[data-key="Busiest keys"] tr`, `^Key Service Waiting .*\nhot Cart 99 `)
	p.shows("#alerts li", `Stuck /Cart \S+ on Cart.work for the key "hot", with 99 waiting`)
}

func TestTheClientThatMakesMostCallsComesFirst(t *testing.T) {
	s := newSite(t)
	shop := s.pool(dispatch.Spec{Name: "Shop"})
	cfg := conn.ServerConfig{Authenticate: func(_ context.Context, _ dispatch.Peer, token string) (string, error) { return token, nil }}
	server := must(conn.Listen(s.sys, "127.0.0.1:0", cfg, shop.Service))
	var client *conn.Client
	for i := range 71 {
		identity := fmt.Sprint("spiffe://example.org/", strings.Repeat("long/", 30), i)
		client = must(conn.Dial(s.sys, server.Addr().String(), conn.ClientConfig{Token: func(context.Context) (string, error) { return identity, nil }}))
		must(shop.method.Call(t.Context(), client, succeed))
	}
	repeat(t, func() { _, _ = shop.method.Call(t.Context(), client, succeed) })

	p := s.open()
	p.shows(`[data-key="Connections"] tr:nth-child(2)`, `^127.0.0.1:\d+ [1-9].*/70$`)
	p.shows(`[data-key="Connections"] .heading`, "the busiest 50 of 71")
	assert.Equal(t, "true", p.eval(`all("[data-key=Connections] td:first-child").every((e) => e.scrollWidth <= e.clientWidth)`), "each address is whole")
}

// lastPoint is a script for where a line ends, from 0 at the left of its chart to 100, which is now.
func lastPoint(selector string) string {
	return fmt.Sprintf(`Number(one(%q).getAttribute("d").match(/([\d.]+) [\d.]+(h0)?$/)[1])`, selector)
}

func TestChartsHaveScalesAndPercentilesAndAGapWhereThereIsNoData(t *testing.T) {
	s := newSite(t)
	shop := s.pool(dispatch.Spec{Name: "Shop", Handlers: 1})
	repeat(t, func() { shop.call("", slowWork) })
	p := s.open()
	p.shows(".stage.run", `^RUN TIME [\d.]+ m?s p50 [\d.]+ m?s p99 0 to \d+ m?s last \d+ min$`)
	p.until(`one(".stage.run path.second").getAttribute("d").includes("L")`)
	p.shows(".stage.wait .figure", `^[\d.]+ (µs|ms) p50$`) // an unloaded service's time in the queue is that of waking a handler

	shop.start(1, "", hang)
	p.shows("#alerts .problem", "Stuck") // on a slow machine, a gap may come before the hang
	p.shows(".stage.run", `^RUN TIME – p50 – p99`)
	p.until(lastPoint(".stage.run path.main") + " < 100") // the line stops
}

func TestEachServiceWithStuckHandlersGetsOneLine(t *testing.T) {
	s := newSite(t)
	s.pool(dispatch.Spec{Name: "Crowd"}).start(200, "", hang)
	s.pool(dispatch.Spec{Name: "Single"}).start(1, "", hang)
	p := s.open()
	p.shows("#alerts .problem", `^Stuck /Crowd 200 handlers; the worst: \S+ on Crowd.work\nStuck /Single \S+ on Single.work$`)
	p.shows("#tree .row", `handler × 200 stuck`)
}

func TestARestartIsAGapAndANote(t *testing.T) {
	s := newSite(t)
	serve := func() {
		shop := s.pool(dispatch.Spec{Name: "Shop"})
		repeat(t, func() { shop.call("", succeed) })
	}
	serve()
	p := s.open()
	const calls = `one(".service .stage:nth-of-type(3) path.main").getAttribute("d")`
	p.await(calls, "^M")

	s.restart(serve)
	p.shows("#alerts li", `Restart The system restarted at [\d: -]+\.`)
	p.await(calls, "^M.*M")
	assert.Equal(t, "true", p.eval(`all("path.restart").length > 0`))
}

func TestAClusterShowsItsNodesShardsAndTrouble(t *testing.T) {
	s := newSite(t)
	start := time.Now()
	actor.Attach(spawn(t, s.sys, "node").Handle, func(context.Context) (inspect.Cluster, error) {
		commits := time.Since(start).Milliseconds()
		return inspect.Cluster{
			Path: "/node", Name: "Bank", Node: "a", Shards: 256, Owned: 120, Moving: 8, Unowned: 3, Moves: 17,
			Nodes:   []inspect.Node{{Name: "a", Addr: "192.0.2.1:1", State: "up", Shards: 120}, {Name: "b", Addr: "192.0.2.2:1", State: "leaving", Shards: 133}},
			Commits: uint64(commits), CommitTime: time.Duration(commits) * 4 * time.Millisecond, DueReminders: 5, ReminderDelay: 30 * time.Second,
		}, nil
	})
	p := s.open()
	p.shows(".cluster", `120 of 256 here 8 moving, 17 moves .* 4 ms mean .* 5 due up to 30 s late .* a \(this one\) 192.0.2.1:1 up 0 120 b 192.0.2.2:1 leaving 0 133`)
	p.shows("#alerts li", `Down /node no node owns 3 of 256 shards\nLate /node 5 reminders due, the oldest for 30s`)
}

func TestOneFullMailboxShowsAmongAHundredThousandActors(t *testing.T) {
	s := newSite(t)
	crowd := must(actor.Supervise(s.sys, actor.Spec{Name: "crowd", Children: actor.Policy{Strategy: actor.Dynamic}}))
	for range crowdSize {
		spawn(t, crowd, "user#")
	}
	spawn(t, crowd, "needle", hang, hang, hang)
	spawn(t, crowd, "Straw")

	p := s.open()
	assert.Regexp(t, `/crowd/needle .*mailbox of 2 is full`, p.text("#alerts"))
	assert.Regexp(t, `and [\d,]+ more; filter`, p.text("#tree"))
	assert.Equal(t, "true", p.eval(`all("*").length < 1000`), "the document stays small")

	p.filter("CROWD/straw ")
	p.shows("#tree .row", "^system\ncrowd\nStraw$")
	assert.Contains(t, p.text("#alerts"), "/crowd/needle", "the server's filter hides no problem")
}
