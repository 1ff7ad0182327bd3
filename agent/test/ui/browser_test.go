package ui

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"oakum.io/oakum/agent/internal/export/web"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/test/nodetest"
)

const patience = 90 * time.Second

var (
	views        = []string{"overview", "flame", "sites", "types", "leaks", "lifetimes", "fragmentation"}
	chromium     context.Context
	stopChromium = func() {}
)

// startChromium resolves no name and no address but loopback's.
var startChromium = sync.OnceValue(func() error {
	if err := checkOwnNetwork(); err != nil {
		return err
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.DisableGPU, chromedp.WindowSize(1366, 900), chromedp.StartTimeout(patience))...)
	chromium, _ = chromedp.NewContext(allocator)
	stopChromium = func() {
		_ = chromedp.Cancel(chromium)
		stop()
	}
	return chromedp.Do(chromium)
})

// A tab fails its test if the page throws, breaks its own policy or requests anything from elsewhere.
type tab struct {
	testing.TB
	ctx context.Context

	mu       sync.Mutex
	requests []string
	problems []string
}

func newTab(t testing.TB) *tab {
	t.Helper()
	nodetest.Must(t, startChromium())
	ctx, cancel := chromedp.NewContext(chromium)
	t.Cleanup(cancel)
	page := &tab{TB: t, ctx: ctx}
	nodetest.Must(t, chromedp.Do(ctx))
	nodetest.Must(t, chromedp.Listen(ctx, page.record))
	t.Cleanup(func() {
		if problems := page.takeProblems(); len(problems) > 0 {
			t.Errorf("the page had problems: %q", problems)
		}
	})
	return page
}

func (t *tab) record(event any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch event := event.(type) {
	case *runtime.EventExceptionThrown:
		t.problems = append(t.problems, (&chromedp.ExceptionError{ExceptionDetails: event.ExceptionDetails}).Error())
	case *log.EventEntryAdded:
		if event.Entry.Source == "security" {
			t.problems = append(t.problems, event.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		url := event.Request.URL
		if url == "data:," {
			return
		}
		if t.requests = append(t.requests, url); !strings.HasPrefix(url, t.requests[0]) {
			t.problems = append(t.problems, "a request for "+url)
		}
	}
}

func (t *tab) takeProblems() (problems []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	problems, t.problems = t.problems, nil
	return problems
}

func (t *tab) requested() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requests)
}

func visit(t testing.TB, url string) *tab {
	t.Helper()
	page := newTab(t)
	page.do(chromedp.Navigate(url))
	page.await(`document.querySelector("main")`)
	return page
}

func newPage(t testing.TB) *web.Page {
	t.Helper()
	page, err := web.NewPage()
	nodetest.Must(t, err)
	return page
}

func serve(t testing.TB, profile *usage.Profile, reload web.Reload) string {
	t.Helper()
	handler, err := newPage(t).Handler(profile, reload)
	nodetest.Must(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/"
}

func show(t testing.TB, profile *usage.Profile) *tab {
	t.Helper()
	return visit(t, serve(t, profile, nil))
}

func save(t testing.TB, profile *usage.Profile) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "saved.html"))
	nodetest.Must(t, err)
	defer file.Close()
	nodetest.Must(t, newPage(t).Save(file, profile))
	return "file://" + file.Name()
}

func result[T any](t *tab, action chromedp.Action[T]) T {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	nodetest.Must(t, err)
	return value
}

func (t *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	result(t, chromedp.Steps(steps...))
}

func evaluate[T any](t *tab, expression string) T {
	t.Helper()
	return result(t, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

func (t *tab) await(condition string) {
	t.Helper()
	nodetest.Eventually(t, func() error {
		if !evaluate[bool](t, "Boolean("+condition+")") {
			return fmt.Errorf("never true: %s; the page says %q", condition, t.texts("body"))
		}
		return nil
	})
}

// settle waits until what is drawn only after layout has been painted.
func (t *tab) settle() {
	t.Helper()
	evaluate[bool](t, `(async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame); return true })()`)
}

var spaces = regexp.MustCompile(`\s+`)

func (t *tab) texts(selector string) []string {
	t.Helper()
	texts := evaluate[[]string](t, fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.innerText ?? e.textContent)`, selector))
	for i := range texts {
		texts[i] = strings.TrimSpace(spaces.ReplaceAllString(texts[i], " "))
	}
	return texts
}

// expect waits until the selector's elements have just these texts.
func (t *tab) expect(selector string, want ...string) {
	t.Helper()
	nodetest.Eventually(t, func() error {
		if got := t.texts(selector); !slices.Equal(got, want) {
			return fmt.Errorf("%s has %q, want %q", selector, got, want)
		}
		return nil
	})
}

// expectIn waits until the selector's elements have each of these parts among them.
func (t *tab) expectIn(selector string, parts ...string) {
	t.Helper()
	nodetest.Eventually(t, func() error {
		got := strings.Join(t.texts(selector), " ")
		for _, part := range parts {
			if !strings.Contains(got, part) {
				return fmt.Errorf("%s lacks %q: %s", selector, part, got)
			}
		}
		return nil
	})
}

type box struct{ X, Y, Width, Height float64 }

func (t *tab) box(selector string) box {
	t.Helper()
	t.settle()
	t.await(fmt.Sprintf(`document.querySelector(%q)?.getBoundingClientRect().width`, selector))
	return evaluate[box](t, fmt.Sprintf(`{
		const e = document.querySelector(%q);
		e.scrollIntoView({block: "nearest"});
		const r = e.getBoundingClientRect();
		({X: r.x, Y: r.y, Width: r.width, Height: r.height}) }`, selector))
}

func (t *tab) click(selector string) {
	t.Helper()
	at := t.box(selector)
	t.do(chromedp.MouseClickXY(at.X+min(at.Width/2, 40), at.Y+at.Height/2))
}

func (t *tab) hover(selector string) {
	t.Helper()
	at := t.box(selector)
	t.do(chromedp.MouseEvent(chromedp.MouseMoved, at.X+at.Width/2, at.Y+at.Height/2))
}

// press sends a key's text with the key, as a keyboard does. chromedp sends it apart, so it would be
// typed even where the page has taken the key.
func (t *tab) press(keys string) {
	t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(t.ctx, input.DispatchKeyEvent, *event)
			nodetest.Must(t, err)
		}
	}
}

func (t *tab) enter(selector, text string) {
	t.Helper()
	evaluate[bool](t, fmt.Sprintf(`{ const e = document.querySelector(%q); e.focus(); e.select(); true }`, selector))
	t.press(text + "\r")
}

// open goes to a view by its key, and waits until it is drawn.
func (t *tab) open(view string) {
	t.Helper()
	t.press(fmt.Sprint(slices.Index(views, view) + 1))
	t.await(fmt.Sprintf(`document.querySelector("main").dataset.view === %q`, view))
	t.settle()
}

const siteNames = ".rows .site-title b"

func call(name string) string { return fmt.Sprintf(`.flame g[name=%q] rect`, name) }

// column selects a table's cells by their heading.
func (t *tab) column(name string) string {
	t.Helper()
	index := slices.IndexFunc(t.texts("[role=columnheader]"), func(heading string) bool { return heading == name })
	if index < 0 {
		t.Fatalf("there is no column %s", name)
	}
	return fmt.Sprintf(".rows [role=gridcell]:nth-child(%d)", index+1)
}
