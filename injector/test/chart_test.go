package test

import (
	"os/exec"
	"strings"
	"testing"
)

func render(t *testing.T, values string, arguments ...string) *exec.Cmd {
	trackChart(t)
	return exec.Command(built(t, "build/tools/helm"), append([]string{"template", "oakum", chart, "--namespace", systemNamespace, "--set", values}, arguments...)...)
}

func TestTheChartRendersTheSameBytesTwice(t *testing.T) {
	for _, values := range []string{"killSwitch=false", "injector.certManager.enabled=true,podMonitor.enabled=true,agent.mode=sidecar"} {
		if first, second := output(t, render(t, values)), output(t, render(t, values)); first != second {
			t.Errorf("with %s, two renders differ", values)
		}
	}
}

func TestValuesReachTheObjects(t *testing.T) {
	for _, c := range []struct{ values, present, absent string }{
		{"image.tag=20260101", `"localhost/oakum:20260101"`, "0.1.0\"\n          imagePullPolicy"},
		{"agent.mode=sidecar", "--sidecar", "hostPath"},
		{"agent.hostPID=false", "hostPID: false", "SYS_PTRACE"},
		{"agent.kubeletDir=/var/snap/kubelet/", `"/var/snap/kubelet/pods"`, "kubelet//"},
		{"injector.certManager.enabled=true", "inject-ca-from: oakum-system/oakum-injector", "mutatingwebhookconfigurations"},
		{"podMonitor.enabled=true,podMonitor.labels.release=metrics", "    release: metrics\n", "any: true"},
		{"podMonitor.enabled=true,agent.mode=sidecar", "[exported_container]", "[exported_namespace]"},
		{"podMonitor.enabled=auto", "kind: DaemonSet", "kind: PodMonitor"},
		{"injector.delivery=init-container", "[limitranges]", "[create, get, delete]"},
		{"injector.excludeNamespaces={payments}", `"oakum-system","payments"]`, "failurePolicy: Fail"},
		{"networkPolicy.apiServerPorts={6443}", "- port: 6443", "policyTypes: [Ingress]"},
		{"injector.defaultMode=reclaim", "--default-mode=reclaim", "--default-scan"},
		{"injector.defaultQuarantine=true,injector.defaultScan=null", "--default-quarantine", "--default-scan"},
		{"injector.defaultScan=request", "--default-scan=request", "--default-quarantine"},
		{"injector.defaultScan=false", "--default-scan=off", "--default-quarantine"},
		{"api.enabled=false", "--state-dir", "tokenreviews"},
		{"api.enabled=true", `aggregate-to-view: "true"`, "kind: ClusterRole, name: oakum-connect"},
		{"api.users[0].kind=Group,api.users[0].name=developers", "--metrics-addr=[$(POD_IP)]:9791", "port: profiles"},
		{"api.tlsSecret=agent-tls", `secretName: "agent-tls"`, "POD_IP"},
		{"networkPolicy.apiFrom[0].podSelector.matchLabels.app=parca", "[{port: api}, {port: profiles}]", "DEBUGINFOD"},
		{"agent.stateDir=,agent.debuginfodURLs={http://a,http://b}", `"http://a http://b"`, "/var/lib/oakum"},
	} {
		if text := output(t, render(t, c.values)); !strings.Contains(text, c.present) || strings.Contains(text, c.absent) {
			t.Errorf("with %s, want %q and no %q", c.values, c.present, c.absent)
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"killswitch=true":                                               "killswitch",
		"injector.defaultMode=reclam":                                   "defaultMode",
		"injector.defaultScan=always":                                   "defaultScan",
		"injector.defaultQuarantine=ture":                               "defaultQuarantine",
		"injector.defaultSpillLimit=lots":                               "defaultSpillLimit",
		"injector.timeoutSeconds=31":                                    "timeoutSeconds",
		"agent.mode=none,killSwitch=true":                               "killSwitch has no effect",
		"agent.stateDir=/":                                              "stateDir",
		"api.users[0].kind=Team,api.users[0].name=a":                    "kind",
		"api.users[0].kind=User,api.users[0].name=a,agent.mode=sidecar": "api.users has no effect",
		"model.configMap=a,model.volume.hostPath.path=/a":               "not both",
		"model.configMap=a,agent.mode=sidecar":                          "model has no effect",
		"model.configMap=a,model.file=../a":                             "model/file",
		"model.volume.name=a":                                           "model/volume",
	} {
		if text, err := render(t, values).CombinedOutput(); err == nil || !strings.Contains(string(text), want) {
			t.Errorf("with %s, got %v: %.200s", values, err, text)
		}
	}
}
