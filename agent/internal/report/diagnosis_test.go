package report_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi/abitest"
	"oakum.io/oakum/agent/internal/report"
)

var runStart = time.Unix(1_800_000_000, 0)

// accountOf reads a cgroup each second. held gives MiB.
func accountOf(seconds int, limitMib uint64, held func(t float64) float64) *report.Account {
	account := &report.Account{}
	account.History.Started = runStart
	for t := 1; t <= seconds; t++ {
		account.Record(&agentv1.MemorySplit{AnonymousBytes: uint64(held(float64(t)) * (1 << 20))}, limitMib<<20, 0, runStart.Add(time.Duration(t)*time.Second))
	}
	return account
}

func diagnose(account *report.Account, processes ...report.Process) *agentv1.Diagnosis {
	subject := &report.Subject{Detail: report.Brief, Account: account}
	for _, process := range processes {
		subject.Add(process, byOffset())
	}
	return report.Build(&agentv1.Container{}, subject, runStart.Add(time.Hour)).Diagnosis
}

func level(mib float64) func(float64) float64 { return func(float64) float64 { return mib } }

func TestEachVerdictHasItsReasonAndOnlyLevelMemoryGetsALimit(t *testing.T) {
	spiky := func(t float64) float64 { return 40 + 60*math.Floor(math.Mod(t, 30)/29) }
	for name, c := range map[string]struct {
		got        *agentv1.Diagnosis
		verdict    string
		advisedMib uint64
	}{
		"nothing":          {diagnose(nil), agentv1.VerdictUnknown, 0},
		"seconds old":      {diagnose(accountOf(8, 200, level(100))), agentv1.VerdictUnknown, 0},
		"a filling cache":  {diagnose(accountOf(60, 900, func(t float64) float64 { return 500 - 480*math.Exp(-t/30) })), agentv1.VerdictUnknown, 0},
		"level":            {diagnose(accountOf(60, 200, level(100))), agentv1.VerdictSteady, 118},
		"level, no limit":  {diagnose(accountOf(60, 0, level(100))), agentv1.VerdictSteady, 118},
		"near its limit":   {diagnose(accountOf(60, 110, level(100))), agentv1.VerdictTight, 118},
		"spikes":           {diagnose(accountOf(100, 200, spiky)), agentv1.VerdictSpiking, 118},
		"spikes, vast":     {diagnose(accountOf(100, 8000, spiky)), agentv1.VerdictSteady, 118},
		"rises":            {diagnose(accountOf(60, 200, math.Abs)), agentv1.VerdictGrowing, 0},
		"a leak, spilled":  {diagnose(accountOf(60, 110, level(100)), worker(1<<32, map[uint64]float64{0x10: 1000})), agentv1.VerdictLeaking, 0},
		"a leak, no limit": {diagnose(nil, worker(1<<32, map[uint64]float64{0x10: 1000})), agentv1.VerdictLeaking, 0},
	} {
		if c.got.Verdict != c.verdict || c.got.GetAdvisedLimitBytes() != c.advisedMib<<20 || c.got.Reason == "" || c.got.NextStep == "" {
			t.Errorf("%s: got %v", name, c.got)
		}
	}
}

func TestTheAllocatorsOwnCachesFillingIsNoGrowth(t *testing.T) {
	for _, c := range []struct {
		cachedMib uint64
		gainedMib float64
		verdict   string
	}{{0, 2, agentv1.VerdictGrowing}, {3, 2, agentv1.VerdictSteady}, {100, 6, agentv1.VerdictGrowing}} {
		snapshot := abitest.History(300, level(8<<20))
		snapshot.Totals.CachedBytes = c.cachedMib << 20
		account := accountOf(300, 200, func(t float64) float64 { return 20 + c.gainedMib*t/300 })
		if got := diagnose(account, report.NewProcess("", 0, snapshot)); got.Verdict != c.verdict {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestGrowthOutsideMallocHasARateAndAForecastWithoutACgroupsHistory(t *testing.T) {
	snapshot := abitest.History(60, level(8<<20))
	for level, times := range snapshot.Clock.UptimeMs {
		for i, uptimeMs := range times {
			snapshot.Totals.AnonymousHistoryKib[level][i] = uint32(10<<10 + uptimeMs*1024/1000)
		}
	}
	snapshot.Totals.CgroupLimitBytes = 200 << 20
	got := diagnose(nil, report.NewProcess("", 0, snapshot))
	if got.Verdict != agentv1.VerdictGrowing || math.Abs(got.Forecast.GetExhaustionSeconds()-130) > 3 {
		t.Errorf("got %v", got)
	}
}

func TestFollowingTheAdviceEndsTheVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 6))
	for range 200 {
		need := math.Exp2(5 + 10*random.Float64())
		advised := diagnose(accountOf(20, uint64(need)+1, level(need))).GetAdvisedLimitBytes() >> 20
		if after := diagnose(accountOf(20, advised, level(need))); after.Verdict != agentv1.VerdictSteady || float64(advised) > 1.25*need {
			t.Fatalf("for %.1f MiB, the advice is %d, and then %v", need, advised, after)
		}
	}
}

func TestAPatchIsJSONAndNeverHoldsAPodsOwnText(t *testing.T) {
	advice := &agentv1.Diagnosis{AdvisedRequestBytes: new(uint64(100 << 20)), AdvisedLimitBytes: new(uint64(120 << 20))}
	nightly := &agentv1.Container{Namespace: "shop", Container: "app", Workload: "nightly", WorkloadKind: "CronJob", InitContainer: true}
	command, body, _ := strings.Cut(report.Patch(nightly, advice), " -p ")
	if command != "kubectl patch cronjob nightly -n shop" || !json.Valid([]byte(strings.Trim(body, "'"))) || !strings.Contains(body, `"jobTemplate":{"spec":{"template":{"spec":{"initContainers"`) {
		t.Errorf("got %s -p %s", command, body)
	}
	nightly.Workload = "x; reboot"
	if got := report.Patch(nightly, advice); got != "resources:\n  requests: {memory: 100Mi}\n  limits: {memory: 120Mi}" {
		t.Errorf("got %s", got)
	}
}

func TestGrowthThatFreeSlotsCouldExplainIsNotBlamedOnMmap(t *testing.T) {
	for holesMib, want := range map[uint64]string{2: "outside malloc", 50: "fragmentation"} {
		snapshot := abitest.History(60, level(8<<20))
		snapshot.Totals.FragmentationBytes = holesMib << 20
		if got := diagnose(accountOf(60, 200, math.Abs), report.NewProcess("a", 1, snapshot)); !strings.Contains(got.NextStep, want) {
			t.Errorf("with %d MiB in free slots: got %v", holesMib, got)
		}
	}
}
