package lifetime

import (
	"math/rand/v2"
	"strings"
	"testing"

	"oakum.io/oakum/agent/internal/symbolize"
)

func siteOf(slotBytes uint32, functions ...string) Site {
	site := Site{SlotBytes: slotBytes}
	for _, function := range functions {
		site.Frames = append(site.Frames, symbolize.Frame{Function: function})
	}
	return site
}

func TestAStackBecomesTheWordsThatOutlastABuild(t *testing.T) {
	site := siteOf(48, "inlined", "std::vector<std::pair<int, Order> >::push_back(Order const&)", "(anonymous namespace)::Cart::~Cart()", "lookup.isra.0", "")
	site.Frames[0].Inlined = true
	site.Frames[4] = symbolize.Frame{Module: "/lib/libc.so.6", Offset: 0x2a}
	if got := strings.Join(site.tokens(), " "); got != "std vector push_back @ Cart ~Cart @ lookup @ libc +2a @ size=48" {
		t.Errorf("got %q", got)
	}
}

func TestAnyNamesGiveFewShortTokensThatAFileCanHold(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		names := make([]string, random.IntN(100))
		for i := range names {
			for range random.IntN(40) {
				names[i] += []string{"::", "<", ">", "(", ")", "\n", " ", "\xff", "@", strings.Repeat("x", 99), "f"}[random.IntN(11)]
			}
		}
		tokens := siteOf(0, names...).tokens()
		for _, token := range tokens {
			if len(tokens) > 1+maxFrames*(maxFrameTokens+2) || token == "" || len(token) > maxTokenBytes || strings.ContainsAny(token, " \n") {
				t.Fatalf("got %q among %d", token, len(tokens))
			}
		}
	}
}

func TestSizeTokensAreThoseOfStoredModels(t *testing.T) {
	for slot, want := range map[uint32]string{
		0: "size=0", 16: "size=16", 240: "size=240", 288: "size=288", 4096: "size=4096", 4608: "size=4608", 32768: "size=32768",
		4368: "size=4608", 8464: "size=9216", 16912: "size=18432",
	} {
		if got := strings.Join(Site{SlotBytes: slot}.tokens(), " "); got != want {
			t.Errorf("a slot of %d bytes gives %q, want %q", slot, got, want)
		}
	}
}
