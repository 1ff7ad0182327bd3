// Package setup tests what a first `make` does to a machine. The package manager is a stand-in.
package setup

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"oakum.io/oakum/agent/test/nodetest"
)

var must = nodetest.Must

// A machine has only the programs that a test gives it.
type machine struct {
	t    *testing.T
	root string
}

func newMachine(t *testing.T, scripts map[string]string) machine {
	m := machine{t, t.TempDir()}
	for _, folder := range []string{"bin", "usr/sbin", "etc/systemd/system/multi-user.target.wants"} {
		must(t, os.MkdirAll(filepath.Join(m.root, folder), 0o755))
	}
	for name := range strings.FieldsSeq("bash dirname flock env tee chmod rm find sort comm mkdir id touch") {
		path, err := exec.LookPath(name)
		must(t, err)
		must(t, os.Symlink(path, filepath.Join(m.root, "bin", name)))
	}
	for name, script := range scripts {
		must(t, os.WriteFile(filepath.Join(m.root, "bin", name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	return m
}

func (m machine) need(packages ...string) (string, error) {
	command := exec.CommandContext(m.t.Context(), nodetest.Built(m.t, "mk/scripts/need-packages"), packages...)
	command.Env = []string{"PATH=" + m.root + "/bin", "SYSTEM_ROOT=" + m.root, "UNPACKED=" + m.root + "/unpacked"}
	said, err := command.CombinedOutput()
	return string(said), err
}

func TestPackagesAreAnnouncedFirstAndStartNoService(t *testing.T) {
	m := newMachine(t, map[string]string{
		"sudo":       `exec "$@"`,
		"dpkg-query": `[ "$4" != git ] || echo installed`,
		"dpkg-deb":   `echo "unpacks ${2##*/}" >&2`,
		"systemctl":  `echo "systemctl $*" >&2`,
		"apt-get": `case "$*" in
			*download*) touch prometheus_1.deb ;;
			*install*) "$SYSTEM_ROOT/usr/sbin/policy-rc.d" redis-server start; echo "installs ${*##*recommends }, and the policy says $?" >&2
				touch "$SYSTEM_ROOT/etc/systemd/system/multi-user.target.wants/redis.service" ;;
			esac`,
	})
	nodetest.Write(t, m.root+"/etc/systemd/system/multi-user.target.wants/own.service", nil)
	said, err := m.need("git", "redis-server", "prometheus")
	must(t, err)
	rest := said
	for _, want := range []string{"dependencies: redis-server\n", "unpacks prometheus_1.deb", "redis-server, and the policy says 101", "systemctl disable --quiet redis.service\n"} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing or out of order in\n%s", want, said)
		}
	}
	if _, err := os.Stat(m.root + "/usr/sbin/policy-rc.d"); err == nil {
		t.Error("the policy was left behind")
	}
	if said, err := m.need("git"); said != "" || err != nil {
		t.Errorf("with nothing missing: %v: %s", err, said)
	}
}

func TestAnotherDistributionIsToldWhatItLacks(t *testing.T) {
	said, err := newMachine(t, map[string]string{"git": ""}).need("git", "musl-tools", "libc6-dbg")
	if err == nil || !strings.Contains(said, "Debian 12: musl-tools\n") || !strings.Contains(said, "equivalents of: libc6-dbg\n") {
		t.Errorf("%v: %s", err, said)
	}
}

func TestATargetsPackagesAreKnownBeforeItRuns(t *testing.T) {
	command := exec.CommandContext(t.Context(), "mk/scripts/packages-for", "all", "lint", "suites")
	command.Dir = filepath.Dir(nodetest.Built(t, "Makefile"))
	output, err := command.Output()
	must(t, err)
	packages := strings.Fields(string(output))
	for name, want := range map[string]bool{"clang-tidy": true, "musl-tools": true, "prometheus": true, "qemu-system-x86": false} {
		if slices.Contains(packages, name) != want {
			t.Errorf("%s is listed: %t, in %s", name, !want, packages)
		}
	}
}

func TestACommandWithoutItsLibrarySaysWhereToGetIt(t *testing.T) {
	alone := filepath.Join(t.TempDir(), "oakum")
	must(t, exec.CommandContext(t.Context(), "cp", nodetest.Built(t, "bin/oakum"), alone).Run())
	if said, err := exec.CommandContext(t.Context(), alone, "run", "--", "true").CombinedOutput(); err == nil || !strings.Contains(string(said), "make install") {
		t.Errorf("%v: %s", err, said)
	}
}
