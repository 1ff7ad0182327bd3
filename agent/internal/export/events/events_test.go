package events

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/client/kube"
	"oakum.io/oakum/agent/internal/daemon/addon"
	"oakum.io/oakum/agent/test/nodetest"
)

var must = nodetest.Must

type oneReading struct {
	addon.Source
	own, former *agentv1.Container
}

func (s oneReading) Summaries() []*agentv1.Container { return []*agentv1.Container{s.former, s.own} }

func (s oneReading) WithoutFormer(_ context.Context, summaries []*agentv1.Container) ([]*agentv1.Container, error) {
	return slices.DeleteFunc(summaries, func(each *agentv1.Container) bool { return each.Pod == s.former.Pod }), nil
}

func (s oneReading) Readings(context.Context) <-chan struct{} {
	readings := make(chan struct{}, 1)
	readings <- struct{}{}
	close(readings)
	return readings
}

func TestAgainstARealAPIServer(t *testing.T) {
	cluster := nodetest.StartCluster(t)
	allowed := cluster.Kubeconfig(t, "agent", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}})
	newAgent := func(t *testing.T, kubeconfig string) *announcer {
		config, err := kube.ServiceConfig(kubeconfig)
		must(t, err)
		config.QPS = -1 // The tests' clock is made up, and the client's is not.
		api, err := kube.NewClient(config)
		must(t, err)
		return newAnnouncer(api, prometheus.NewRegistry(), slog.New(slog.NewTextHandler(t.Output(), nil)))
	}
	// This selects as `kubectl describe pod` does.
	eventOn := func(t *testing.T, pod *agentv1.Container) *corev1.Event {
		t.Helper()
		var list corev1.EventList
		must(t, cluster.List(t.Context(), &list, client.MatchingFields{
			"involvedObject.kind": "Pod", "involvedObject.namespace": pod.Namespace, "involvedObject.name": pod.Pod, "involvedObject.uid": pod.PodUid,
		}))
		if len(list.Items) != 1 {
			t.Fatalf("%s has the Events %v", pod.Pod, list.Items)
		}
		return &list.Items[0]
	}
	counted := func(a *announcer, result string) int {
		return int(testutil.ToFloat64(a.results.WithLabelValues(result)))
	}
	probes := 0
	nodetest.Eventually(t, func() error {
		probes++
		return write(t.Context(), newAgent(t, allowed).client, task{&entry{}, leaking(fmt.Sprint("rights-", probes), "grow")}, start)
	})

	t.Run("a leak has one Event through changes, a restart of the agent and expiry", func(t *testing.T) {
		agent := newAgent(t, allowed)
		tell := func(site string, after time.Duration, wantCount int32) *corev1.Event {
			t.Helper()
			agent.announce(t.Context(), []*agentv1.Container{leaking("web", site)}, start.Add(after))
			event := eventOn(t, leaking("web", site))
			want := "Container app leaks 2.0 KiB/s, 3.0 MiB so far, at " + site + ". Run: kubectl oakum leaks pod/web -n default -c app"
			if event.Type != "Warning" || event.Reason != "MemoryLeak" || event.Message != want || event.Count != wantCount ||
				!event.LastTimestamp.Time.Equal(start.Add(after)) {
				t.Fatalf("after %s: %v", after, event)
			}
			return event
		}
		tell("grow (cache.c:12)", 0, 1)
		tell("append (log.c:7)", changeAfter, 2)
		agent = newAgent(t, allowed)
		tell("append (log.c:7)", time.Hour, 2)
		must(t, cluster.Delete(t.Context(), tell("append (log.c:7)", 2*time.Hour, 3)))
		tell("append (log.c:7)", 3*time.Hour, 1)
	})

	t.Run("a death points to the previous report", func(t *testing.T) {
		pod := dead(leaking("killed", "grow"), "OOMKilled", start)
		newAgent(t, allowed).announce(t.Context(), []*agentv1.Container{pod}, start)
		want := "Container app ended (OOMKilled). It had leaked 3.0 MiB at grow. Run: kubectl oakum leaks pod/killed -n default -c app --previous"
		if event := eventOn(t, pod); event.Reason != "LeakingContainerEnded" || event.Message != want {
			t.Error(event)
		}
	})

	t.Run("a death in an earlier namespace of that name is not told to the next", func(t *testing.T) {
		own, former := dead(leaking("own", "grow"), "OOMKilled", time.Now()), dead(leaking("former", "grow"), "OOMKilled", time.Now())
		host := addon.Host{Source: oneReading{own: own, former: former}, Registry: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler)}
		must(t, AddOn(newAgent(t, allowed).client)(t.Context(), host))
		eventOn(t, own)
		var list corev1.EventList
		if must(t, cluster.List(t.Context(), &list, client.MatchingFields{"involvedObject.name": former.Pod})); len(list.Items) > 0 {
			t.Errorf("got %v", list.Items)
		}
	})

	t.Run("the longest names and an odd symbol are accepted and stay text", func(t *testing.T) {
		pod := leaking(strings.Repeat("a.", 126)+"a", "\"<b>\n\xff"+strings.Repeat("x", 1<<20))
		newAgent(t, allowed).announce(t.Context(), []*agentv1.Container{pod}, start)
		event := eventOn(t, pod)
		if len(event.Name) > 253 || len(event.Message) > 1024 || !strings.Contains(event.Message, `at "<b>\n\xffxxx`) || !strings.HasSuffix(event.Message, "-c app") {
			t.Error(event)
		}
	})

	t.Run("a crowd is paced, and a quiet pod behind it gets its turn", func(t *testing.T) {
		agent := newAgent(t, allowed)
		pods := make([]*agentv1.Container, 100)
		for reading := range 45 {
			now := start.Add(time.Duration(reading) * 10 * time.Second)
			for i := range pods {
				pods[i] = leaking(fmt.Sprint("noisy-", i), fmt.Sprint(reading))
			}
			pods[len(pods)-1] = leaking("quiet", "grow")
			agent.announce(t.Context(), pods, now)
			if sent, most := counted(agent, resultSent), 20+2*reading; sent > most {
				t.Fatalf("%d writes by reading %d; the limit is %d", sent, reading, most)
			}
		}
		eventOn(t, pods[len(pods)-1])
		if counted(agent, resultLimited) == 0 {
			t.Error("nothing was counted as limited")
		}
	})

	t.Run("a refusal is counted, and the Event is written once it is allowed", func(t *testing.T) {
		agent, pods := newAgent(t, cluster.Kubeconfig(t, "stranger")), []*agentv1.Container{leaking("refused", "grow")}
		agent.announce(t.Context(), pods, start)
		agent.announce(t.Context(), pods, start.Add(10*time.Second))
		if failed, sent := counted(agent, resultFailed), counted(agent, resultSent); failed != 1 || sent != 0 {
			t.Errorf("%d failed and %d sent", failed, sent)
		}
		agent.client = newAgent(t, allowed).client
		agent.announce(t.Context(), pods, start.Add(retryAfter))
		eventOn(t, pods[0])
	})
}
