package ui

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/test/nodetest"
)

func TestThePageLeadsWithTheReportsVerdictHoweverMuchIsWasted(t *testing.T) {
	for _, verdict := range agentv1.Verdicts {
		t.Run(verdict, func(t *testing.T) {
			profile := healthyShop()
			profile.Totals.WastedBytes = profile.Totals.HeldBytes
			profile.Verdict = &usage.Verdict{Verdict: verdict, Reason: "Why.", NextStep: "What to do.", WorstSite: "keep (a.c:3) < main"}
			page := show(t, profile)
			page.expect(".verdict p", "Why. What to do.")
			page.expectIn(".verdict h2", map[string]string{
				"leaking": "keep (a.c:3) is leaking", "growing": "growing", "spiking": "spiking", "tight": "tight", "steady": "Healthy", "unknown": "not known",
			}[verdict])
		})
	}
}

func TestAProcessWithASmallHeapHasAPage(t *testing.T) {
	service := nodetest.StartService(t, nodetest.UnderAllocator(t, t.TempDir()), nodetest.CompileService(t))
	page := visit(t, startUI(t, strconv.Itoa(service.PID)))
	page.await(`document.getElementById("refresh").click() || document.querySelector(".verdict h2").innerText.includes("Healthy")`)
	page.expect(".tile")
	page.expectIn("main", "has not reached")
}

func TestAScanHasAnAgeAndSaysNothingOfANewerSite(t *testing.T) {
	profile := shop()
	profile.Duration, profile.Heap.ScanAgeSeconds, profile.Heap.VisibleRatio = time.Hour+5*time.Minute, new(140.0), new(0.4)
	profile.Sites[3].UnreachableBytes = unknown
	page := show(t, profile)
	page.expectIn("[data-tile=Unreachable]", "a scan 2m20s old")
	page.expectIn(".verdict", "oakum sees 40% of this memory")
	page.expectIn(".subject", "1h5m up to")
	page.expectIn(".site-list li:first-child", "The last scan, 2m20s old, did not see this site.")
}

func TestAnAddressNamesTheSameSiteWhateverItsRank(t *testing.T) {
	page := show(t, shop())
	page.click("#site-1")
	page.expect("aside h2", "render")
	address := evaluate[string](page, "location.hash")
	reranked := shop()
	slices.Reverse(reranked.Sites)
	visit(t, serve(t, reranked, nil)+address).expect("aside h2", "render")
	reranked.Sites = slices.Delete(reranked.Sites, 2, 3)
	visit(t, serve(t, reranked, nil)+address).expectIn("aside", "not in this profile")
}

func TestWhatATimeFilterDoesNotChangeIsMarked(t *testing.T) {
	page := show(t, shop())
	page.enter("#time-from", "6")
	page.enter("#time-to", "12")
	page.expectIn(".site-list", "wasted, whole run", "Over the whole run")
	page.click("#tab-sites")
	page.expect("[role=columnheader]", "Site", "Severity*", "Wasted*", "Live", "Unreachable*", "Findings*", "Peak", "Allocated", "Chunks*", "Type")
	page.expectIn("main", "* For the whole run")
}

func TestCopiedTextStandsAlone(t *testing.T) {
	profile := shop()
	profile.Verdict = &usage.Verdict{Verdict: "leaking", Reason: "Why."}
	page := show(t, profile)
	page.await(`navigator.clipboard.writeText = async text => { window.copied = text }`)
	page.click("#site-3")
	page.click("#copy")
	page.expect("#copy", "Copied")
	copied := evaluate[string](page, "window.copied")
	for _, want := range []string{"web/shop-0/app", "pid 412", "2026-03-04 05:06:07 UTC", "Verdict: leaking", "60.0 MiB live", "2.0 MiB/s", "> remember  /src/part5.cc:15"} {
		if !strings.Contains(copied, want) {
			t.Errorf("no %q in\n%s", want, copied)
		}
	}
}

func TestALongNameKeepsItsMethodAndOtherLanguagesKeepTheirs(t *testing.T) {
	profile := shop()
	profile.Frames[2].Function = "company::product::storage::internal::WriteAheadLogSegmentCache<std::pair<int, long> >::Append(int)"
	profile.Frames[3].Function, profile.Frames[4].Function = "main.(*Store).Put", "Object.<anonymous>"
	page := show(t, profile)
	page.do(chromedp.EmulateViewport(700, 760))
	page.open("sites")
	page.expect(siteNames, "remember", "…::WriteAheadLogSegmentCache<…>::Append", "main.(*Store).Put", "Object.<anonymous>")
	page.await(`(b => b.firstChild.getBoundingClientRect().right <= b.getBoundingClientRect().right + 1)(document.querySelector("#row-1 b"))`)
}
