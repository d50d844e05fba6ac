package page_test

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience bounds each wait. It is only reached when a test fails.
const patience = time.Minute

// browser is the one Chromium that the tests share. They drive it by its DevTools
// protocol, in which each message is JSON that ends with a NUL.
type browser struct {
	commands *os.File
	stop     func()

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan answer
}

type answer struct {
	ID     int
	Result json.RawMessage
	Error  *struct{ Message string }
}

var (
	running       *browser
	sharedBrowser = sync.OnceValues(func() (_ *browser, err error) {
		running, err = startBrowser()
		return running, err
	})
)

func TestMain(m *testing.M) {
	m.Run()
	if running != nil {
		running.stop()
	}
}

func startBrowser() (*browser, error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	profile, profileErr := os.MkdirTemp("", "chromium")
	theirCommands, commands, commandsErr := os.Pipe()
	answers, theirAnswers, answersErr := os.Pipe()
	if err := errors.Join(profileErr, commandsErr, answersErr); err != nil {
		return nil, err
	}
	defer theirCommands.Close()
	defer theirAnswers.Close()

	args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
		"--disable-component-update --disable-sync --remote-debugging-pipe --no-startup-window")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to start as root otherwise
	}
	cmd := exec.Command(path, append(args, "--user-data-dir="+profile)...)
	cmd.ExtraFiles = []*os.File{theirCommands, theirAnswers}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	b := &browser{commands: commands, waiting: make(map[int]chan answer)}
	b.stop = func() {
		commands.Close() // which tells it to end
		time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait()
		os.RemoveAll(profile)
	}
	go b.deliver(bufio.NewReader(answers))
	return b, nil
}

func (b *browser) deliver(answers *bufio.Reader) {
	for {
		message, err := answers.ReadBytes(0)
		if err != nil {
			return
		}
		var a answer
		_ = json.Unmarshal(message[:len(message)-1], &a) // an event has no ID, so nobody waits for it
		b.mu.Lock()
		if waiter, ok := b.waiting[a.ID]; ok {
			waiter <- a
		}
		b.mu.Unlock()
	}
}

type params map[string]any

func (b *browser) call(session, method string, p params, result any) error {
	waiter := make(chan answer, 1)
	b.mu.Lock()
	b.lastID++
	b.waiting[b.lastID] = waiter
	command := params{"id": b.lastID, "method": method, "params": p}
	if session != "" {
		command["sessionId"] = session
	}
	_, err := b.commands.Write(append(must(json.Marshal(command)), 0))
	b.mu.Unlock()
	if err != nil {
		return err
	}
	select {
	case a := <-waiter:
		if a.Error != nil {
			return fmt.Errorf("%s: %s", method, a.Error.Message)
		}
		return json.Unmarshal(a.Result, result)
	case <-time.After(patience):
		return fmt.Errorf("%s: the browser did not answer", method)
	}
}

// tab is a window of the browser, which closes with its test.
type tab struct {
	t       *testing.T
	browser *browser
	session string
}

func needBrowser(t *testing.T) *browser {
	b, err := sharedBrowser()
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("STAGECOACH_REQUIRE_BROWSER") == "" {
		t.Skip("no chromium on PATH; .ci/browser installs it")
	}
	require.NoError(t, err)
	return b
}

// open returns once the page has drawn its first snapshot.
func open(t *testing.T, url string) *tab {
	p := &tab{t: t, browser: needBrowser(t)}
	var made struct{ TargetID, SessionID string }
	require.NoError(t, p.browser.call("", "Target.createTarget", params{"url": "about:blank", "newWindow": true}, &made))
	target := params{"targetId": made.TargetID, "flatten": true}
	require.NoError(t, p.browser.call("", "Target.attachToTarget", target, &made))
	p.session = made.SessionID
	t.Cleanup(func() {
		require.Empty(t, p.eval(`errors.join()`), "the page's script failed")
		require.NoError(t, p.browser.call("", "Target.closeTarget", target, &made))
	})
	p.do("Page.enable", params{})
	p.do("Emulation.setFocusEmulationEnabled", params{"enabled": true})
	p.do("Page.addScriptToEvaluateOnNewDocument", params{"source": `
		window.errors = [];
		onerror = (message) => errors.push(message);
		onunhandledrejection = (event) => errors.push(event.reason.stack);
		addEventListener("securitypolicyviolation", (event) => errors.push(event.violatedDirective));
		window.all = (selector) => [...document.querySelectorAll(selector)];
		window.one = (selector) => document.querySelector(selector);`})
	p.resize(1280)
	p.do("Page.navigate", params{"url": url})
	p.shows("#tree", ".")
	return p
}

func (p *tab) do(method string, with params) {
	p.t.Helper()
	require.NoError(p.t, p.browser.call(p.session, method, with, new(any)))
}

func (p *tab) tryEval(script string) (string, error) {
	var got struct {
		Result           struct{ Value any }
		ExceptionDetails *struct{ Exception struct{ Description string } }
	}
	err := p.browser.call(p.session, "Runtime.evaluate", params{"expression": script, "returnByValue": true, "awaitPromise": true}, &got)
	if got.ExceptionDetails != nil {
		err = errors.New(got.ExceptionDetails.Exception.Description)
	}
	return fmt.Sprint(got.Result.Value), err
}

// eval returns the value of a script, in which one and all find elements.
func (p *tab) eval(script string) string {
	p.t.Helper()
	value, err := p.tryEval(script)
	require.NoError(p.t, err, script)
	return value
}

// await waits until a script's value matches a pattern.
func (p *tab) await(script, pattern string) {
	p.t.Helper()
	want := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		value, err := p.tryEval(script)
		if err == nil && want.MatchString(value) {
			return
		}
		if time.Now().After(deadline) {
			errors, _ := p.tryEval(`errors.join()`)
			p.t.Fatalf("%s\nis %q (%v), want %s\n%s", script, value, err, pattern, errors)
		}
	}
}

func (p *tab) until(condition string) { p.t.Helper(); p.await(condition, "^true$") }

// textOf is a script for the visible text of each element that a selector finds, a line for each.
func textOf(selector string) string {
	return fmt.Sprintf(`all(%q).map((e) => e.innerText.replace(/\s+/g, " ").trim()).join("\n")`, selector)
}

func (p *tab) text(selector string) string { p.t.Helper(); return p.eval(textOf(selector)) }

func (p *tab) shows(selector, pattern string) {
	p.t.Helper()
	p.await(textOf(selector), pattern)
}

// mouse presses or releases the button over an element.
func (p *tab) mouse(event, selector string) {
	var x, y float64
	box := p.eval(fmt.Sprintf(`{ const e = one(%q); e.scrollIntoView({block: "nearest"}); const b = e.getBoundingClientRect(); [b.x + b.width / 2, b.y + b.height / 2].join(" ") }`, selector))
	must(fmt.Sscan(box, &x, &y))
	p.do("Input.dispatchMouseEvent", params{"type": event, "x": x, "y": y, "button": "left", "clickCount": 1})
}

func (p *tab) click(selector string) {
	p.mouse("mousePressed", selector)
	p.mouse("mouseReleased", selector)
}

// filter types over what the tree's filter holds.
func (p *tab) filter(text string) {
	p.eval(`one("#match").focus(); one("#match").select()`)
	p.do("Input.insertText", params{"text": text})
}

func (p *tab) resize(width int) {
	p.do("Emulation.setDeviceMetricsOverride", params{"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false})
}

// screenshot keeps a picture of the page, which go test -artifacts leaves on disk.
func (p *tab) screenshot(name string) {
	var got struct{ Data string }
	require.NoError(p.t, p.browser.call(p.session, "Page.captureScreenshot", params{"captureBeyondViewport": true}, &got))
	require.NoError(p.t, os.WriteFile(filepath.Join(p.t.ArtifactDir(), name+".png"), must(base64.StdEncoding.DecodeString(got.Data)), 0o600))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
