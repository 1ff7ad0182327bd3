//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"oakum.io/oakum/injector/contract"
)

func TestKillSwitchStopsOnePodsSpillingWithNoRestart(t *testing.T) {
	t.Parallel()
	release.install(t)
	ns := newNamespace(t)
	bystander := ns.start(servicePod("bystander", "musl"))
	bystander.leak(memoryLimit / 8)
	web := ns.start(servicePod("web", "ujson"))
	requireKillSwitchWorks(web, func(on bool) {
		bystander.awaitMode("tolerate")
		web.setKillSwitch(on)
	})
}

func TestKillSwitchStopsTheFleetsSpillingWithNoRestart(t *testing.T) {
	release.install(t)
	web := newNamespace(t).start(servicePod("web", "ujson"))
	requireKillSwitchWorks(web, func(on bool) {
		mustRun(t, "kubectl", "patch", "configmap", "oakum-kill-switch", "--namespace", releaseNamespace,
			"--patch", fmt.Sprintf(`{"data": {%q: "%t"}}`, contract.KillSwitchKey, on))
	})
}

func requireKillSwitchWorks(s *service, set func(on bool)) {
	t := s.ns.t
	t.Helper()
	s.leak(memoryLimit / 4)
	s.awaitMode("tolerate")

	set(true)
	s.awaitMode("observe")
	before := s.spillFileBytes()
	s.leak(memoryLimit / 4)
	if after := s.spillFileBytes(); after > before {
		t.Errorf("the spill file grew from %d to %d bytes in observe mode", before, after)
	}

	set(false)
	s.awaitMode("tolerate")
	s.leak(memoryLimit)
	s.requireUnharmed()
}

func (s *service) setKillSwitch(on bool) {
	s.ns.t.Helper()
	mustRun(s.ns.t, "kubectl", "annotate", "--overwrite", "--namespace", s.ns.name, "pod", s.admitted.Name,
		fmt.Sprintf("%s=%t", contract.AnnotationKillSwitch, on))
}

func (s *service) awaitMode(mode string) {
	s.ns.t.Helper()
	s.awaitSeries(`oakum_processes{$pod, mode=%q} == 1`, mode)
}
