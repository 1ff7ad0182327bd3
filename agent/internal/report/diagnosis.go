package report

import (
	"cmp"
	"fmt"
	"math"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/analyze"
	"oakum.io/oakum/agent/internal/analyze/course"
)

const (
	// Shares of the limit. Advice leaves more room than tightShare does, so that following it ends the verdict.
	tightShare, leastSpikeShare = 0.85, 0.1
	// For this long, an earlier run's kill outweighs the calm of the present one.
	killCountsFor = 24 * time.Hour
	// The most growth that is put down to the allocator itself.
	mostSettlingBytes = 4 << 20
)

// findings are all that a diagnosis rests on.
type findings struct {
	course.Course
	account  Account
	measured bool // the course is the kernel's, so it leaves nothing out
	summary  *agentv1.Container
	stats    *agentv1.Stats
	limit    float64 // that the kernel kills at, less what others hold of it; 0 if there is none
	now      time.Time
	// As in Subject.
	runtimeNote     string
	seesManagedHeap bool
}

// addDiagnosis comes last, since it reads what every source has added.
func (s *Subject) addDiagnosis(r *agentv1.Report, now time.Time) {
	f := findings{account: *cmp.Or(s.Account, &Account{}), summary: r.Summary, stats: r.Stats, now: now, runtimeNote: s.runtimeNote, seesManagedHeap: s.seesManagedHeap}
	f.Course, f.measured = s.course()
	// The allocator's caches and records fill over the first minutes, which is no growth of the program's.
	if f.BytesPerSecond > 0 && f.BytesPerSecond*f.RiseSeconds < min(float64(r.Stats.CachedBytes)+float64(r.Stats.MetadataBytes), mostSettlingBytes) {
		f.Rise = course.Rise{}
	}
	if f.account.LimitBytes == 0 && r.Stats.CgroupLimitBytes > 0 {
		f.account.LimitBytes = r.Stats.CgroupLimitBytes
		f.account.OthersBytes = uint64(analyze.OthersBytes(s.trends()))
	}
	if f.account.LimitBytes > 0 {
		f.limit = max(1, float64(f.account.LimitBytes)-float64(f.account.OthersBytes))
	}
	if f.Seconds > 0 || f.account.LimitBytes > 0 {
		r.Summary.Forecast = analyze.ForecastGrowth(r.Summary.Forecast, f.Course, f.account.LimitBytes, f.account.OthersBytes)
		if r.Leaks.Forecast != nil || !r.Stats.Active {
			r.Leaks.Forecast = r.Summary.Forecast
		}
		if r.Stats.Forecast != nil {
			r.Stats.Forecast = r.Summary.Forecast
		}
	}
	setDiagnosis(r, diagnose(f))
}

func setDiagnosis(r *agentv1.Report, d *agentv1.Diagnosis) {
	r.Diagnosis = d
	r.Summary.Verdict, r.Summary.Split, r.Summary.OomKill = d.Verdict, d.Split, d.OomKill
	r.Leaks.Verdict, r.Leaks.Reason, r.Leaks.NextStep = d.Verdict, d.Reason, d.NextStep
}

// Rediagnose judges a report that has no diagnosis by its own figures: it is from an earlier release.
func Rediagnose(r *agentv1.Report) {
	if r.Diagnosis == nil {
		r.Summary = cmp.Or(r.Summary, &agentv1.Container{})
		unread := Account{Unread: "The report is from a release that kept no history of its memory."}
		setDiagnosis(r, diagnose(findings{account: unread, summary: r.Summary, stats: r.Stats}))
	}
}

// diagnose is the one place where a verdict is given. It is pure.
func diagnose(f findings) *agentv1.Diagnosis {
	d := &agentv1.Diagnosis{
		CoveredSeconds: math.Round(f.Seconds), Split: f.account.Split, Forecast: f.summary.Forecast, OomKill: f.account.LastKill,
		EndedAt: f.summary.Ended.GetAt(),
	}
	if f.PeakBytes > 0 {
		d.PeakBytes = new(uint64(f.PeakBytes))
	}
	if !f.account.Killed.IsZero() {
		d.OomKill = ExplainKill(f.account, f.summary.Leaks)
	}
	f.judge(d)
	f.weighKill(d)
	f.advise(d)
	if f.account.OptIn != "" {
		d.Evidence = append(d.Evidence, "It is not injected. With the label "+f.account.OptIn+" on its pods, oakum would name a line that leaks, and move stale memory to disk before a kill.")
	}
	return d
}

func (f findings) judge(d *agentv1.Diagnosis) {
	switch leaks := f.summary.Leaks; {
	case leaks.GetSites() > 0:
		d.Verdict, d.Reason, d.NextStep = agentv1.VerdictLeaking, describeLeaks(leaks), fixTheLeak
	case !f.Known:
		d.Verdict = agentv1.VerdictUnknown
		d.Reason, d.NextStep = f.whyUnknown()
	case f.BytesPerSecond > 0:
		d.Verdict, d.NextStep = agentv1.VerdictGrowing, f.howToFindGrowth(f.InTmpfs)
		d.Reason = fmt.Sprintf("%s has grown for %s, now by %s.", f.whatGrows(), Duration(f.RiseSeconds), Rate(f.BytesPerSecond))
	case f.Slowing:
		d.Verdict, d.NextStep = agentv1.VerdictUnknown, "Ask again once it has levelled off. If it does not, the verdict becomes growing."
		d.Reason = fmt.Sprintf("Memory is at %s and still rises, but ever more slowly, as when a cache fills.", Size(f.HeldBytes))
	case f.SpikeBytes > 0 && f.SpikeBytes >= leastSpikeShare*f.limit && (f.limit == 0 || f.UsualBytes-f.SpikeBytes < tightShare*f.limit):
		d.Verdict, d.NextStep = agentv1.VerdictSpiking, boundTheSpike
		d.Reason = fmt.Sprintf("Memory jumps by up to %s and falls back. Its peak was %s%s.", Size(f.SpikeBytes), Size(f.PeakBytes), f.ofLimit(f.PeakBytes))
	case f.limit > 0 && max(f.HeldBytes, f.UsualBytes) >= tightShare*f.limit:
		d.Verdict, d.NextStep = agentv1.VerdictTight, raiseTheLimit
		d.Reason = fmt.Sprintf("Memory is level, but reaches %s%s.", Size(f.PeakBytes), f.ofLimit(f.PeakBytes))
	default:
		d.Verdict, d.NextStep = agentv1.VerdictSteady, "Nothing needs to be done."
		d.Reason = fmt.Sprintf("Memory is level at %s%s, after %s of watching.", Size(f.HeldBytes), f.ofLimit(f.HeldBytes), Duration(f.Seconds))
	}
}

const (
	fixTheLeak    = "Fix the leak; 'oakum leaks' shows its stack. A higher limit would only delay the kill."
	boundTheSpike = "Keep the limit above the peak, or bound the work that causes it, such as a batch or a request's size."
	raiseTheLimit = "Raise the limit."
	emptyTheTmpfs = "Delete its files, or move them to a volume on disk. Files in an emptyDir with 'medium: Memory' or in /dev/shm count as memory, and outlast a restart."
)

func describeLeaks(leaks *agentv1.LeakTotals) string {
	text := fmt.Sprintf("Leaking sites hold %s", Size(leaks.LiveBytes))
	if leaks.GrowthBytesPerSecond > 0 {
		text += " and grow by " + Rate(leaks.GrowthBytesPerSecond)
	}
	if leaks.WorstSite != "" {
		text += ". The worst is " + leaks.WorstSite
	}
	return text + "."
}

func (f findings) ofLimit(bytes float64) string {
	if f.limit == 0 {
		return ""
	}
	limit := float64(f.account.LimitBytes)
	if f.account.OthersBytes > 0 {
		return fmt.Sprintf(", which with other processes is %.0f%% of the %s limit", 100*(bytes+float64(f.account.OthersBytes))/limit, Size(limit))
	}
	return fmt.Sprintf(", %.0f%% of the %s limit", 100*bytes/limit, Size(limit))
}

func (f findings) whatGrows() string {
	switch {
	case f.InTmpfs:
		return "Memory in tmpfs"
	case f.stats.Active:
		return "No site can be named, but memory"
	}
	return "Memory"
}

func (f findings) howToFindGrowth(inTmpfs bool) string {
	const noCure = " A higher limit would only delay the kill."
	switch {
	case inTmpfs:
		return emptyTheTmpfs
	case f.BytesPerSecond > 0 && 2*float64(f.stats.FragmentationBytes) > f.BytesPerSecond*f.RiseSeconds:
		return fmt.Sprintf("Free slots among live objects hold %s, so this may be fragmentation; 'oakum stats' shows their sizes. If they do not grow, ask again later.", Size(f.stats.FragmentationBytes))
	case f.runtimeNote != "":
		return f.runtimeNote + noCure
	case f.seesManagedHeap:
		return "Ask again after two collections of its whole heap, which tell a leak from garbage. If no site shows then, look at mmap, as 'oakum trace' does in a pod." + noCure
	case f.stats.Active:
		return "Look outside malloc, at a runtime's own heap or at mmap; in a pod, 'oakum trace' shows the stacks that ask for memory." + noCure
	case f.account.OptIn != "":
		return "Inject oakum, to name the line that grows." + noCure
	case f.summary.Pod == "":
		return "Start it with 'oakum run', to name the line that grows; 'oakum doctor PROGRAM' says what would be seen." + noCure
	}
	return "Use its runtime's heap profiler, or 'oakum trace', to see what asks for memory." + noCure
}

func (f findings) whyUnknown() (reason, nextStep string) {
	const wait = "Ask again in half a minute."
	switch {
	case f.account.Unread != "":
		return f.account.Unread, "Ask again while it runs. If it does, 'oakum doctor' checks the agent."
	case f.summary.Ended != nil:
		return "It ended before enough of it was seen.", "Ask about its next run."
	case f.PeakBytes > 0 && f.AgeSeconds < time.Minute.Seconds():
		return fmt.Sprintf("It is only %s old, which is too young to judge.", Duration(f.AgeSeconds)), wait
	case f.PeakBytes > 0:
		return fmt.Sprintf("It has been watched for only %s.", Duration(f.Seconds)), wait
	case f.stats.Active && f.stats.UptimeSeconds < time.Minute.Seconds():
		return fmt.Sprintf("Its stats are only %s old, which is too young to judge.", Duration(f.stats.UptimeSeconds)), wait
	}
	return cmp.Or(f.stats.Note, "There is no history of its memory."), "Run 'oakum why', which watches its memory without the allocator."
}
