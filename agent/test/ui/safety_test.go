package ui

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"oakum.io/oakum/agent/internal/report/usage"
)

const markup = `</script><img class=planted src=x onerror="throw 1"><!--&amp;'`

func shopWithMarkup() *usage.Profile {
	p := shop()
	p.Command, p.Target, p.Notes = "command"+markup, "target"+markup, []string{"note" + markup}
	for i := range p.Frames {
		p.Frames[i].Function, p.Frames[i].File = markup+p.Frames[i].Function, p.Frames[i].File+markup
	}
	p.Frames[0].Function = "__proto__\x1b\u202e\xff"
	p.Sites[0].Type, p.Types[0].Name = "type"+markup, "type"+markup
	return p
}

func TestMarkupInASymbolStaysTextEverywhere(t *testing.T) {
	profile := shopWithMarkup()
	for name, url := range map[string]string{"served": serve(t, profile, nil), "saved": save(t, profile)} {
		t.Run(name, func(t *testing.T) {
			page := visit(t, url)
			expectText := func(selector string, parts ...string) {
				t.Helper()
				page.expectIn(selector, parts...)
				if planted := page.texts(".planted"); len(planted) > 0 {
					t.Fatalf("by %s, a symbol has become %d elements", selector, len(planted))
				}
			}
			expectText(".top", "target"+markup, "command"+markup)
			expectText("main", "note"+markup, markup+"remember is leaking")
			if title := result(page, chromedp.Title()); !strings.HasPrefix(title, "target"+markup) {
				t.Errorf("the title is %q", title)
			}
			page.open("flame")
			expectText(".flame g", markup+"remember", `__proto__\x1b\u202e\xff`)
			page.hover(".flame g:last-of-type rect")
			expectText(".tooltip", markup+"operator new")
			page.open("leaks")
			expectText(".site-list", markup+"remember")
			page.open("types")
			expectText(".rows", "type"+markup)
			page.click("#row-0")
			expectText(".chips", "type"+markup)
			expectText(".rows", markup+"load_config", "type"+markup)
			page.click("#row-0")
			expectText("aside", markup+"load_config", "part2.cc"+markup+":12", "type"+markup)
			page.enter("#search", markup)
			expectText(".chips", "search: "+markup, "1 of 4 sites")
		})
	}
}

func TestThePageRequestsNothingButItsProfile(t *testing.T) {
	for url, requests := range map[string]int{serve(t, shop(), nil): 2, save(t, shop()): 1} {
		page := visit(t, url)
		page.click("#site-0")
		for _, view := range views {
			page.open(view)
		}
		if got := page.requested(); len(got) != requests {
			t.Errorf("%s made the requests %q", url, got)
		}
	}
}

func TestThePolicyStopsMarkupAndRequestsThatAFaultInThePageMightMake(t *testing.T) {
	var hits atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { hits.Add(1) }))
	defer other.Close()
	for _, url := range []string{serve(t, shop(), nil), save(t, shop())} {
		page := visit(t, url)
		refused := evaluate[[]string](page, fmt.Sprintf(`Promise.allSettled([
			(async () => { document.createElement("p").innerHTML = "<b>" })(),
			fetch(%q, {mode: "no-cors"}),
			Object.assign(new Image(), {src: %[1]q}).decode(),
		]).then(all => all.map(one => one.status))`, other.URL))
		if strings.Join(refused, " ") != "rejected rejected rejected" || hits.Load() > 0 {
			t.Errorf("%s: the attempts were %q, and %d requests got out", url, refused, hits.Load())
		}
		page.settle()
		if len(page.takeProblems()) == 0 {
			t.Error("the tests' tabs do not notice a broken policy")
		}
	}
}
