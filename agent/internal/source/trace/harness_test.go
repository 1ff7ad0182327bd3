package trace

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"golang.org/x/sys/unix"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/internal/symbolize/isolated"
)

// These tests never run bpftrace. A shell script stands in for it, and the files in testdata are what the
// real one printed in the end-to-end suite's guest.

const podCgroup = "/kubepods/burstable/pod0a1b2c3d-0000-1111-2222-333344445555/"

var (
	web          = agentv1.Key{Namespace: "shop", Pod: "web-0", Container: "app"}
	webID, oldID = strings.Repeat("a", 64), strings.Repeat("b", 64)
)

type source struct {
	addon.Source
	mutex     sync.Mutex
	summaries []*agentv1.Container
	pids      []int
}

func (s *source) set(summaries ...*agentv1.Container) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.summaries = summaries
}

func (s *source) Summaries() []*agentv1.Container {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.summaries
}

func (s *source) Processes(key agentv1.Key) (addon.Processes, error) {
	if key != web {
		return addon.Processes{}, report.ErrNotFound
	}
	return addon.Processes{PIDs: s.pids, Cgroup: "/../../" + filepath.Base(podCgroup) + "/" + webID}, nil
}

func live(id string) *agentv1.Container {
	return &agentv1.Container{Namespace: web.Namespace, Pod: web.Pod, Container: web.Container, ContainerId: id, Workload: "web", WorkloadKind: "StatefulSet"}
}

type node struct {
	*testing.T
	config   Config
	source   *source
	registry *prometheus.Registry
	tracer   *Tracer
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o700))
}

func recorded(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return string(content)
}

func newNode(t *testing.T) *node {
	root := t.TempDir()
	n := &node{T: t, source: &source{}, registry: prometheus.NewPedanticRegistry(), config: Config{
		Bpftrace: root + "/stand-in", Cgroups: root + "/cgroup", BTF: root + "/vmlinux", Proc: root + "/proc",
		Namer: isolated.New(isolated.Config{Proc: root + "/proc"}),
	}}
	write(t, n.config.BTF, "")
	write(t, n.config.Cgroups+"/cgroup.controllers", "")
	n.grant(1<<unix.CAP_BPF | 1<<unix.CAP_PERFMON)
	must(t, os.Symlink("1", n.config.Proc+"/self"))
	return n
}

func (n *node) grant(capabilities uint64) {
	write(n, n.config.Proc+"/1/status", fmt.Sprintf("CapEff:\t%016x\n", capabilities))
}

// standIn's script runs in a directory of its own, where it finds the files that are given as name, content.
func (n *node) standIn(script string, files ...string) {
	directory := filepath.Dir(n.config.Bpftrace)
	for ; len(files) > 0; files = files[2:] {
		write(n, filepath.Join(directory, files[0]), files[1])
	}
	write(n, n.config.Bpftrace, fmt.Sprintf("#!/bin/sh\nPATH=/usr/bin:/bin\ncd %s\n%s\n", directory, script))
}

// cgroup makes one, and returns its id.
func (n *node) cgroup(path string) string {
	must(n, os.MkdirAll(n.config.Cgroups+path, 0o700))
	info, err := os.Stat(n.config.Cgroups + path)
	must(n, err)
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino)
}

func (n *node) host() addon.Host {
	return addon.Host{Source: n.source, Registry: n.registry, Log: slog.New(slog.DiscardHandler)}
}

func (n *node) run() {
	n.tracer = New(n.config)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- n.tracer.Run(ctx, n.host()) }()
	n.Cleanup(func() {
		cancel()
		must(n, <-ended)
	})
}

func (n *node) scrape() string {
	families, err := n.registry.Gather()
	must(n, err)
	var text strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&text, family)
		must(n, err)
	}
	return text.String()
}

func (n *node) await(line string) {
	n.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(n.scrape(), line+"\n"); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.Fatalf("no %s in:\n%s", line, n.scrape())
		}
	}
}

func printf(format string, arguments ...any) string {
	return fmt.Sprintf(`{"type": "printf", "data": "%s\n"}`+"\n", fmt.Sprintf(format, arguments...))
}
