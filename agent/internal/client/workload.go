package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// Pods is some pods as a user names them: by their workload, or else by Scope.Selector.
type Pods struct {
	Scope
	Kind, Name string
	Container  string // may be empty
	// PreferStats puts the containers that have stats before all others.
	PreferStats bool
}

// FindWorst returns the container that is worst off, and then the others of its name and workload. It
// goes by the agents' lists, so it needs no right to read workloads, and finds pods that are gone.
func (c *Cluster) FindWorst(ctx context.Context, pods Pods) (found []Container, unanswered []error, err error) {
	seen, unanswered, err := c.list(ctx, pods.Scope)
	if err != nil {
		return nil, nil, err
	}
	seen = slices.DeleteFunc(seen, func(s listed) bool { return !pods.includes(s.summary) })
	if len(seen) == 0 {
		return nil, nil, errors.Join(append([]error{pods.notFound()}, unanswered...)...)
	}
	rank := func(s listed) int {
		if pods.PreferStats && s.summary.Processes == 0 {
			return 1
		}
		return 0
	}
	slices.SortFunc(seen, func(a, b listed) int { return cmp.Or(rank(a)-rank(b), agentv1.WorstFirst(a.summary, b.summary)) })
	worst := seen[0].summary
	for _, s := range seen {
		if s.summary.Container == worst.Container && s.summary.Workload == worst.Workload && s.summary.WorkloadKind == worst.WorkloadKind {
			found = append(found, Container{Key: s.summary.Key(), Agent: s.agent, Ended: s.summary.Ended})
		}
	}
	return found, unanswered, nil
}

// Agents name a pod after its topmost owner.
var ownerOf = map[string]string{"ReplicaSet": "Deployment", "Job": "CronJob"}

func (p Pods) includes(c *agentv1.Container) bool {
	owned := ownerOf[p.Kind] == c.WorkloadKind && strings.HasPrefix(p.Name, c.Workload+"-") && strings.HasPrefix(c.Pod, p.Name+"-")
	return c.Container == cmp.Or(p.Container, c.Container) && (p.Kind == "" || owned || strings.EqualFold(c.WorkloadKind, p.Kind) && c.Workload == p.Name)
}

func (p Pods) notFound() error {
	what, whose, hint := "container", "of the "+p.Kind+" "+p.Name, "; for one that has died, add --previous"
	if p.Previous {
		what, hint = "dead container", ""
	}
	if p.Container != "" {
		what += " " + p.Container
	}
	if p.Kind == "" {
		whose = "in pods that match " + p.Selector
	}
	return fmt.Errorf("found no %s %s in the namespace %s%s", what, whose, p.Namespace, hint)
}
