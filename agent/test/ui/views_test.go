package ui

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/internal/report/usage/usagetest"
	"oakum.io/oakum/agent/test/nodetest"
)

func TestTheOverviewNamesTheLeakAndRanksWhatToFix(t *testing.T) {
	page := show(t, shop())
	page.expect("h1", "web/shop-0/app")
	page.expect(".verdict div", "remember is leaking 60.0 MiB held, growing by 2.0 MiB/s.")
	page.expect(".tile .value", "64.0 MiB", "9.0 MiB", "40.0 MiB", "30.0 MiB", "16.0 MiB", "90.0 MiB")
	page.expect(".site-list .site-title b", "remember", "load_config", "render")
	page.expectIn("main", shop().Sites[0].Findings[0].Advice(), "A note on limits.", "from 13 sampled chunks", "100ms")
	page.click(".finding-counts button")
	page.expect(siteNames, "load_config")
}

func TestTheVerdictIsWhatIsMostWrong(t *testing.T) {
	for want, change := range map[string]func(*usage.Profile){
		"9.0 MiB is held for nothing":     func(*usage.Profile) {},
		"2 sites could use memory better": func(p *usage.Profile) { p.Totals.WastedBytes = mib },
		"Nothing stands out":              func(p *usage.Profile) { p.Totals.WastedBytes, p.Sites = mib, p.Sites[2:] },
		"5.0 MiB is unreachable":          func(p *usage.Profile) { p.Totals.UnreachableBytes = 5 * mib },
		"64.0 MiB is lost to fragmentation": func(p *usage.Profile) {
			p.Heap = &usage.Heap{LiveBytes: 4 * mib, FragmentationBytes: 64 * mib}
		},
	} {
		t.Run(want, func(t *testing.T) {
			profile := healthyShop()
			change(profile)
			show(t, profile).expect(".verdict h2", want)
		})
	}
}

func (t *tab) expectCalls(want string) {
	t.Helper()
	nodetest.Eventually(t, func() error {
		got := evaluate[string](t, `[...document.querySelectorAll(".flame g")].map(g => g.ariaLabel + " " + g.dataset.level).join("; ")`)
		if got != want {
			return fmt.Errorf("the flame graph has %q, want %q", got, want)
		}
		return nil
	})
}

func TestTheFlameGraphSwitchesItsMeasureAndIsColouredBySeverity(t *testing.T) {
	page := show(t, shop())
	page.open("flame")
	page.expectCalls("all, 64.0 MiB leak; main, 64.0 MiB leak; serve, 64.0 MiB leak; remember, 60.0 MiB leak; " +
		"parse, 4.0 MiB low; operator new, 60.0 MiB leak")
	for metric, size := range map[string]string{"stale": "40.0 MiB", "unreachable": "30.0 MiB"} {
		page.click("#metric-" + metric)
		page.expectCalls(strings.ReplaceAll("all, # leak; main, # leak; serve, # leak; remember, # leak; operator new, # leak", "#", size))
	}
	page.click("#metric-wasted")
	page.expectCalls("all, 9.0 MiB medium; main, 9.0 MiB medium; load_config, 6.0 MiB high; serve, 3.0 MiB low; " +
		"render, 2.0 MiB medium; parse, 1.0 MiB low")
	page.expectIn("main", "wasted bytes are not known: 1 of the sites")
	if ratio := page.box(call("load_config")).Width / page.box(call("render")).Width; math.Abs(ratio-3) > 0.05 {
		t.Errorf("6 MiB is drawn %.2f times as wide as 2 MiB", ratio)
	}
	if colours := evaluate[int](page, `new Set([...document.querySelectorAll(".flame rect")].map(r => getComputedStyle(r).fill)).size`); colours != 3 {
		t.Errorf("three levels have %d colours", colours)
	}

	page.click(call("serve"))
	page.expect(".site-list .site-title b", "render", "parse")
	page.hover(call("render"))
	page.expect(".tooltip", "render Wasted 2.0 MiB (22%) Sites 1 Severity 0.50")
	page.click(call("render"))
	page.expect("aside h2", "render")
	page.click("#root-allocator")
	page.expect(`.flame g[transform$=",22)"]`, "load_config", "render", "parse")
}

func TestTheSiteTableSortsAndSearches(t *testing.T) {
	page := show(t, shop())
	page.open("sites")
	page.expect(siteNames, "remember", "load_config", "render", "parse")
	page.click("#sort-Wasted")
	page.expect(page.column("Wasted"), "6.0 MiB", "2.0 MiB", "1.0 MiB", "not known")
	page.click("#sort-Wasted")
	page.expect(page.column("Wasted"), "1.0 MiB", "2.0 MiB", "6.0 MiB", "not known")
	page.click("#sort-Site")
	page.expect(siteNames, "load_config", "parse", "remember", "render")

	page.enter("#search", "SERVE buffer")
	page.expect(siteNames, "parse", "render")
	page.enter("#search", "part2.cc:12")
	page.expect(siteNames, "load_config")
	page.do(chromedp.Reload())
	page.expect("#matches", "1 of 4 sites")
	page.enter("#search", "(.*")
	page.expect(".empty h2", "Nothing matches the filters")
	page.click(".empty button")
	page.expect(siteNames, "load_config", "parse", "remember", "render")
}

func TestTheTimeFilterChangesTheSitesTheirBytesAndTheirChunks(t *testing.T) {
	page := show(t, shop())
	page.open("sites")
	chart := page.box(".timeline svg")
	x, y := func(second float64) float64 { return chart.X + chart.Width*second/60 }, chart.Y+chart.Height/2
	page.do(chromedp.MouseEvent(chromedp.MousePressed, x(35), y, chromedp.ButtonLeft),
		chromedp.MouseEvent(chromedp.MouseMoved, x(45), y, chromedp.ButtonLeft),
		chromedp.MouseEvent(chromedp.MouseReleased, x(45), y, chromedp.ButtonLeft))
	page.expect(siteNames, "remember", "render", "parse")
	page.expect(page.column("Live"), "40.0 MiB", "8.0 MiB", "4.0 MiB")
	page.expect(page.column("Allocated"), "20.0 MiB", "8.0 MiB", "0 B")
	page.open("flame")
	page.expect("#flame-total", "52.0 MiB")

	page.enter("#time-from", "6")
	page.enter("#time-to", "12")
	page.expect("#flame-total", "24.0 MiB")
	page.click(call("load_config"))
	page.expect(".chunks td:first-child", "16.0 MiB")
	page.click("#whole-run")
	page.expect("#flame-total", "64.0 MiB")
	page.expect(".chunks td:first-child", "16.0 MiB", "3.0 MiB", "1.0 MiB")
}

func TestASiteShowsItsFindingsScoresStackAndChunks(t *testing.T) {
	page := show(t, shop())
	page.click("#site-0")
	page.expectIn(".findings", shop().Sites[0].Findings[0].Advice())
	page.expect("aside .meter b", "1.00", "0.50", "0.10")
	page.expect(".frames li", "load_config src/part2.cc:12", "main src/part0.cc:10")
	page.expect(".chunks tbody tr", "16.0 MiB 20s 5s", "3.0 MiB 2s never", "1.0 MiB 4s not known")
	life, active := page.box(".track .idle"), page.box(".track .active")
	if start, length := (active.X-life.X)/life.Width, active.Width/life.Width; math.Abs(start-0.25)+math.Abs(length-0.25) > 0.02 {
		t.Errorf("the second quarter of a life is drawn from %.2f for %.2f", start, length)
	}
	page.hover(".track")
	page.expectIn(".tooltip", "Touched 8.0 MiB", "Reads 7", "Writes 3")
	page.hover(".track .untimed")
	page.expectIn(".tooltip", "Touched not known", "Reads not known", "Several threads not known")
}

func TestTypesLeaksLifetimesAndFragmentationAreShown(t *testing.T) {
	page := show(t, shop())
	page.open("types")
	page.expect(page.column("Type"), "Config", "Buffer")
	page.expect(page.column("Wasted"), "6.0 MiB", "3.0 MiB")
	page.click("#row-1")
	page.expect(siteNames, "render", "parse")
	page.press(kb.Escape)

	page.open("leaks")
	page.expect(".tile .value", "1", "60.0 MiB", "2.0 MiB/s", "40.0 MiB", "30.0 MiB")
	page.expectIn(".site-list", "remember", "part5.cc:15", "Nothing points to 30.0 MiB")

	page.open("fragmentation")
	page.expect("main tbody tr", "1,024 B 4.0 MiB 12.0 MiB 75%", "64 B 60.0 MiB 4.0 MiB 6%")

	page.open("lifetimes")
	page.expect("main tbody tr", "under 1s 1 4.0 MiB 4.0 MiB", "under 10s 1 0 B 8.0 MiB", "under 1m40s 1 0 B 20.0 MiB",
		"immortal 1 60.0 MiB 60.0 MiB", "under 1s 4.0 MiB", "immortal 60.0 MiB")
	page.click("main tbody button")
	page.expect(siteNames, "parse")
}

func TestWhatTheSourceCannotTellIsNotKnownAndNotZero(t *testing.T) {
	page := show(t, healthyShop())
	page.expect(".tile .value", "64.0 MiB", "9.0 MiB", "not known", "not known", "not known", "not known")
	page.open("flame")
	page.click("#metric-unreachable")
	page.expect(".empty h2", "Unreachable bytes are not known")
	page.open("sites")
	page.expectIn("main", "Not known for any of these: stale, unreachable.")
	page.open("leaks")
	page.expect(".empty h2", "Leaks are not known")
	page.open("fragmentation")
	page.expect(".empty h2", "Fragmentation is not known")
}

func TestAProgramThatHasEndedShowsWhatItNeverFreed(t *testing.T) {
	profile := healthyShop()
	profile.AtExit = true
	page := show(t, profile)
	page.open("leaks")
	page.expect(".site-title b, .stake", "parse", "4.0 MiB at exit")
}

func TestAnUpperBoundIsNotShownAsAScore(t *testing.T) {
	profile := shop()
	profile.Sites[0].Scores.UsageAtMost, profile.Types[0].Scores.UsageAtMost = true, true
	page := show(t, profile)
	page.click("#site-0")
	page.expect("aside [data-score=Usage] b", "at most 0.50")
	page.open("types")
	page.expect(page.column("Usage"), "≤ 0.50", "0.25")
}

func TestNamesAreShortAndStacksEndAtMain(t *testing.T) {
	profile := shop()
	profile.Frames[2].Function = "std::vector<int, std::allocator<int> > (anonymous namespace)::load[abi:cxx11]<char const*>(int) const"
	profile.Frames[3].Function = "operator<<(std::ostream&, Page const&)"
	profile.Frames[4].Function = "<T as core::Parse>::parse"
	profile.Frames = append(profile.Frames, &agentv1.Frame{Function: "__libc_start_main"}, &agentv1.Frame{Function: "_start"})
	profile.Sites[0].Stack = []uint32{2, 0, 7, 8}
	page := show(t, profile)
	page.open("sites")
	page.expect(siteNames, "remember", "load<…>", "operator<<", "<T as core::Parse>::parse")
	page.click("#row-1")
	page.expect(".frames code", "load<…>", "main")
}

func TestTheAllocatorsHistorySaysWhereItHasNoReading(t *testing.T) {
	profile := shop()
	profile.Timeline = []usage.Point{point(20, 10, 0), point(35, 30, 0), point(60, 64, 0)}
	page := show(t, profile)
	page.expect(".unread", "no reading")
	page.hover(".timeline svg")
	page.expect(".tooltip", "Time 35s Whole heap 30.0 MiB")
}

func TestSizeClassesWithFewHolesAreSummed(t *testing.T) {
	profile := shop()
	for i := range uint64(14) {
		profile.Heap.SizeClasses = append(profile.Heap.SizeClasses, usage.SizeClass{SlotBytes: 2048 + i, LiveBytes: 3072, FragmentationBytes: 1024})
	}
	page := show(t, profile)
	page.open("fragmentation")
	page.expect("main tbody tr:last-child", "4 more 12.0 KiB 4.0 KiB 25%")
}

var brokenFigure = regexp.MustCompile(`NaN|undefined|Infinity|null|\[object`)

func TestEveryViewOfAnEmptyProfileSaysWhatToDo(t *testing.T) {
	page := show(t, usage.Build(usage.Process{Usage: &abi.Usage{Summary: abi.UsageSummary{Source: abi.UsageSourceExact}}}))
	for _, view := range views {
		page.open(view)
		page.expectIn(".empty code", "oakum ")
		if text := page.texts("#app")[0]; brokenFigure.MatchString(text) {
			t.Errorf("%s says %s", view, text)
		}
	}
}

func TestThePageWorksByKeyboardAlone(t *testing.T) {
	page := show(t, shop())
	page.open("sites")
	page.press(kb.ArrowDown + kb.Enter)
	page.expect("aside h2, .open b", "load_config", "load_config")
	page.press(kb.End)
	page.expect("aside h2", "parse")
	page.press(kb.Escape)
	page.expect("aside h2")

	page.open("flame")
	page.press(strings.Repeat(kb.ArrowDown, 3) + kb.ArrowRight + kb.Enter)
	page.expect("aside h2", "parse")
	page.press(kb.Escape + "/remember" + kb.Enter)
	page.expect("#flame-total", "60.0 MiB")
	page.press("?")
	page.expectIn("dialog", "Go to a view")
}

func TestALargeProfileIsDrawnInPartAndAllOfItCanBeReached(t *testing.T) {
	const sites = 5000
	profile := usage.Build(usagetest.Synthetic(sites))
	page := show(t, profile)
	page.open("flame")
	page.await(`document.querySelector(".flame g.rest")`)
	if calls := len(page.texts(".flame g")); calls > sites/2 {
		t.Errorf("the flame graph has %d calls", calls)
	}
	page.open("sites")
	page.press(kb.End + kb.Enter)
	page.expect(".frames .own code", report.ShortName(profile.OwnFrame(&profile.Sites[sites-1]).Function))
	page.await(fmt.Sprintf(`document.getElementById("row-%d")`, sites-1))
	if rows := len(page.texts(siteNames)); rows > 50 {
		t.Errorf("the table has %d rows", rows)
	}
}

func TestThePageFollowsTheSystemsThemeUntilToldOtherwise(t *testing.T) {
	const isDark = `getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < getComputedStyle(document.body).color.match(/\d+/)[0] - 0`
	page := show(t, shop())
	for _, scheme := range []string{"light", "dark"} {
		_, err := chromedp.Call(page.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		nodetest.Must(t, err)
		page.await(fmt.Sprintf("(%s) === %v", isDark, scheme == "dark"))
	}
	page.press("t")
	page.await("!(" + isDark + ")")
}

func TestNoViewIsWiderThanANarrowScreen(t *testing.T) {
	page := show(t, shop())
	page.do(chromedp.EmulateViewport(380, 760))
	const overflow = `["html", "main", "aside"].filter(s => document.querySelector(s).scrollWidth > document.querySelector(s).clientWidth).join()`
	for _, view := range views {
		page.open(view)
		if wide := evaluate[string](page, overflow); wide != "" {
			t.Errorf("%s overflows in %s", view, wide)
		}
	}
	page.open("overview")
	page.click("#site-0")
	if page.box(".chunks"); evaluate[string](page, overflow) != "" {
		t.Error("a site's details overflow")
	}
	page.click("#tab-leaks")
	page.expect("aside h2")
}
