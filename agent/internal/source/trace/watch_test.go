package trace

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"golang.org/x/sys/unix"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const webLabels = `namespace="shop",pod="web-0",workload="web",workload_kind="StatefulSet"}`

func faults(kind string) string {
	return `oakum_page_faults_total{container="app",kind="` + kind + `",` + webLabels
}

func TestAMetricSaysWhyBpftraceCannotRun(t *testing.T) {
	for name, c := range map[string]struct {
		want    state
		arrange func(*node)
	}{
		"no path":            {off, func(n *node) { n.config.Bpftrace = "" }},
		"no program":         {notInstalled, func(n *node) { must(n, os.Remove(n.config.Bpftrace)) }},
		"no BTF":             {noBTF, func(n *node) { must(n, os.Remove(n.config.BTF)) }},
		"cgroup v1":          {noCgroups, func(n *node) { n.config.Cgroups = n.TempDir() }},
		"still compiling":    {starting, func(*node) {}},
		"no capabilities":    {noPrivilege, func(n *node) { n.grant(1 << unix.CAP_BPF) }},
		"SYS_ADMIN alone":    {failed, func(n *node) { n.grant(1 << unix.CAP_SYS_ADMIN); n.standIn("true") }},
		"perf events closed": {noPrivilege, func(n *node) { n.standIn("cat said >&2; exit 255", "said", recorded(n, "paranoid.txt")) }},
		"another error": {failed, func(n *node) {
			n.standIn(`echo "ERROR: Operation not permitted: couldn't set RLIMIT_MEMLOCK" >&2; echo "ERROR: Error loading program" >&2; exit 1`)
		}},
		"a crash":            {failed, func(n *node) { n.standIn("kill -KILL $$") }},
		"an early end":       {failed, func(n *node) { n.standIn("true") }},
		"other output":       {failed, func(n *node) { n.standIn("echo Attaching; exec sleep 600") }},
		"an endless line":    {failed, func(n *node) { n.standIn("exec head -c 100000000 /dev/zero") }},
		"many complaints":    {failed, func(n *node) { n.standIn("head -c 10000000 /dev/zero >&2; exit 1") }},
		"a key of two words": {failed, func(n *node) { n.standIn(`echo '{"type": "stats", "data": {"@odd": {"a,b": {}}}}'; exec sleep 600`) }},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.standIn("exec sleep 600")
			c.arrange(n)
			n.run()
			n.await(fmt.Sprintf(`oakum_agent_tracing_state{state=%q} 1`, c.want))
			if text := n.scrape(); strings.Count(text, "} 1\n") != 1 || strings.Contains(text, "page_faults") {
				t.Errorf("want one state and no faults:\n%s", text)
			}
		})
	}
}

func TestABpftraceThatFallsSilentIsEnded(t *testing.T) {
	n := newNode(t)
	n.standIn("exec sleep 600")
	err := n.config.run(t.Context(), job{silence: 50 * time.Millisecond}, func(message) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "printed nothing") {
		t.Error(err)
	}
}

func TestRecordedFaultsAndKillsGoToTheirContainer(t *testing.T) {
	n := newNode(t)
	n.source.set(live(webID))
	n.standIn("cat output; exec sleep 600", "output", strings.NewReplacer(
		`"3247,`, `"`+n.cgroup(podCgroup+webID)+",", "oom 3247", "oom "+n.cgroup(podCgroup+webID),
	).Replace(recorded(t, "watch.json"))+printf("oom %s", n.cgroup("/system.slice"))+printf("tick"))
	n.run()
	n.await(`oakum_oom_kills_total{container="app",` + webLabels + " 1")
	n.await(faults("anonymous") + " 488")
	n.await(faults("file") + " 44")
	n.await(`oakum_page_fault_seconds_total{container="app",kind="anonymous",` + webLabels + " 0.071090484")
	if problems, err := testutil.GatherAndLint(n.registry); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
}

// feed hands a watcher lines without a process between, so that each tick has been handled on return.
func (n *node) feed() func(lines string) {
	n.tracer = New(n.config)
	must(n, n.registry.Register(collector{n.tracer}))
	w := n.tracer.newWatcher(n.source)
	return func(lines string) { must(n, readMessages(strings.NewReader(lines+printf("tick")), w.handle)) }
}

func stats(cgroup string, kind, count int) string {
	return fmt.Sprintf(`{"type": "stats", "data": {"@odd": {"%s,%d": {"count": %d, "total": %[3]d000}}}}`+"\n", cgroup, kind, count)
}

func TestCountsCarryOnThroughARestartAndGoWithThePod(t *testing.T) {
	n := newNode(t)
	before, after := n.cgroup(podCgroup+oldID), n.cgroup(podCgroup+webID+"/nested")
	feed := n.feed()
	feed(stats(before, fileFault, 1)) // The agent does not know the container yet.
	n.source.set(live(oldID))
	feed(stats(before, fileFault, 10))
	n.await(faults("file") + " 11")

	must(t, os.Remove(n.config.Cgroups+podCgroup+oldID))
	dead := live(oldID)
	dead.Ended = &agentv1.Ending{}
	n.source.set(live(webID), dead)
	feed(stats(before, fileFault, 100) + printf("oom %s", before) + stats(after, fileFault, 1000))
	n.await(faults("file") + " 1111")
	n.await(`oakum_oom_kills_total{container="app",` + webLabels + " 1")

	n.source.set(dead)
	if feed(""); strings.Contains(n.scrape(), "web-0") {
		t.Error(n.scrape())
	}
}

func TestAFaultThatIsTriedTwiceCountsOnceWithAllItsTime(t *testing.T) {
	n := newNode(t)
	n.source.set(live(webID))
	cgroup := n.cgroup(podCgroup + webID)
	n.feed()(stats(cgroup, retriedFault, 2000) + stats(cgroup, majorFault, 2000) + stats(cgroup, untimedFault, 3))
	n.await(faults("major") + " 2000")
	n.await(`oakum_page_fault_seconds_total{container="app",kind="major",` + webLabels + " 0.004")
	n.await("oakum_agent_untimed_page_faults_total 3")
}

func TestACgroupBelongsToTheContainerDirectlyInItsPod(t *testing.T) {
	const slice = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0a1b2c3d_0000_1111_2222_333344445555.slice/"
	for path, want := range map[string]string{
		podCgroup + webID:                                       webID,
		podCgroup + webID + podCgroup + oldID:                   webID,
		"/docker/" + oldID + podCgroup + webID:                  webID,
		slice + "cri-containerd-" + webID + ".scope":            webID,
		slice + "crio-" + webID + ".scope/container":            webID,
		slice + "crio-conmon-" + webID + ".scope":               "",
		"/kubepods/pod" + strings.Repeat("0", 32) + "/" + webID: webID,
		"/system.slice/docker-" + webID + ".scope":              "",
		podCgroup: "",
	} {
		if got := containerOf(path); got != want {
			t.Errorf("%s belongs to %q", path, got)
		}
	}
}
