package client

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const agentsAtOnce = 16

// Scope picks the containers of many pods.
type Scope struct {
	Namespace string // empty for all that the user may see
	Selector  string // of pods' labels
	Node      string
	Previous  bool // dead containers in place of live ones
}

// A plan is whom to ask about a scope, and which of their answers belong to it.
type plan struct {
	Scope
	agents []Agent
	pods   map[string]bool // the UIDs that the selector matches
}

// plan leaves out the nodes that have none of the scope's pods, where it can tell.
func (c *Cluster) plan(ctx context.Context, scope Scope) (plan, error) {
	agents, err := c.agents(ctx, scope.Node)
	p := plan{Scope: scope, agents: agents, pods: map[string]bool{}}
	if err != nil || (scope.Selector == "" && (scope.Namespace == "" || scope.Previous)) {
		return p, err
	}
	pods, err := c.Pods(ctx, scope.Namespace, scope.Selector)
	nodes := map[string]bool{}
	for _, pod := range pods {
		p.pods[string(pod.UID)], nodes[pod.Spec.NodeName] = true, true
	}
	p.agents = slices.DeleteFunc(agents, func(agent Agent) bool { return !nodes[agent.Node] })
	return p, err
}

func (p plan) includes(summary *agentv1.Container) bool {
	return (summary.Ended != nil) == p.Previous && (p.Selector == "" || p.pods[summary.PodUid])
}

// Listing is the containers of a scope, and why some nodes' are missing.
type Listing struct {
	Containers []*agentv1.Container
	Unanswered []error
}

// List fails only if no agent answers.
func (c *Cluster) List(ctx context.Context, scope Scope) (Listing, error) {
	seen, unanswered, err := c.list(ctx, scope)
	listing := Listing{Containers: []*agentv1.Container{}, Unanswered: unanswered}
	for _, found := range seen {
		listing.Containers = append(listing.Containers, found.summary)
	}
	return listing, err
}

func (c *Cluster) list(ctx context.Context, scope Scope) (seen []listed, unanswered []error, err error) {
	p, err := c.plan(ctx, scope)
	if err != nil {
		return nil, nil, err
	}
	seen, unanswered = listAll(ctx, p.agents, scope.Namespace, "")
	if len(unanswered) > 0 && len(unanswered) == len(p.agents) {
		return nil, nil, unanswered[0]
	}
	return slices.DeleteFunc(seen, func(s listed) bool { return !p.includes(s.summary) }), unanswered, nil
}

type listed struct {
	summary *agentv1.Container
	agent   Agent
}

func listAll(ctx context.Context, agents []Agent, namespace, pod string) (seen []listed, unanswered []error) {
	answers, failures := make([][]*agentv1.Container, len(agents)), make([]error, len(agents))
	var calls errgroup.Group
	calls.SetLimit(agentsAtOnce)
	for i, agent := range agents {
		calls.Go(func() error {
			answers[i], failures[i] = agent.List(ctx, namespace, pod)
			return nil
		})
	}
	_ = calls.Wait()
	for i, agent := range agents {
		for _, summary := range answers[i] {
			seen = append(seen, listed{summary, agent})
		}
	}
	return seen, slices.DeleteFunc(failures, func(err error) bool { return err == nil })
}

// isRefusal tells an error that asking again, or asking another node, would not mend.
func isRefusal(err error) bool {
	return slices.Contains([]codes.Code{codes.PermissionDenied, codes.Unauthenticated, codes.InvalidArgument}, status.Code(err))
}
