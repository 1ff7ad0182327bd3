package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

const (
	// New pods and agents are noticed, and broken streams opened again, this often.
	replanInterval = 15 * time.Second
	// News from many nodes is shown together.
	showInterval = time.Second
)

// A feed is one agent's stream.
type feed struct {
	stop       context.CancelFunc
	containers []*agentv1.Container
	answered   bool
	failure    error
}

type news struct {
	feed       *feed
	containers []*agentv1.Container
	failure    error
}

type watch struct {
	plan  plan
	feeds map[Agent]*feed
	news  chan news
}

// Watch shows the scope's containers whenever an agent has read them. It goes on through restarts of
// agents, and ends with ctx or when the user is refused.
func (c *Cluster) Watch(ctx context.Context, scope Scope, show func(Listing) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	first, err := c.plan(ctx, scope)
	if err != nil {
		return err
	}
	w := &watch{feeds: map[Agent]*feed{}, news: make(chan news)}
	w.follow(ctx, first)
	var planFailure error
	replan, redraw, changed := time.Tick(replanInterval), time.Tick(showInterval), len(w.feeds) == 0
	for {
		select {
		case <-ctx.Done():
			return nil
		case item := <-w.news:
			if isRefusal(item.failure) {
				return item.failure
			}
			item.feed.containers, item.feed.failure, item.feed.answered, changed = item.containers, item.failure, true, true
		case <-replan:
			var next plan
			if next, planFailure = c.plan(ctx, scope); planFailure == nil {
				w.follow(ctx, next)
			}
			changed = changed || planFailure != nil || len(w.feeds) == 0
		case <-redraw:
			if changed {
				if err := show(w.listing(planFailure)); err != nil {
					return err
				}
				changed = false
			}
		}
	}
}

func (w *watch) follow(ctx context.Context, p plan) {
	w.plan = p
	for agent, old := range w.feeds {
		if old.failure != nil || !slices.Contains(p.agents, agent) {
			old.stop()
			delete(w.feeds, agent)
		}
	}
	for _, agent := range p.agents {
		if w.feeds[agent] == nil {
			w.feeds[agent] = w.open(ctx, agent, p.Namespace)
		}
	}
}

func (w *watch) open(ctx context.Context, agent Agent, namespace string) *feed {
	ctx, stop := context.WithCancel(ctx)
	opened := &feed{stop: stop}
	tell := func(containers []*agentv1.Container, failure error) {
		select {
		case w.news <- news{opened, containers, failure}:
		case <-ctx.Done():
		}
	}
	go func() {
		for {
			var answered time.Time
			err := agent.Watch(ctx, namespace, func(containers []*agentv1.Container) {
				answered = cmp.Or(answered, time.Now())
				tell(containers, nil)
			})
			if answered.IsZero() || status.Code(err) != codes.Unauthenticated {
				tell(nil, err)
				return
			}
			agent.cluster.ticket.expire(answered)
		}
	}()
	return opened
}

func (w *watch) listing(planFailure error) Listing {
	listing := Listing{Containers: []*agentv1.Container{}}
	if planFailure != nil {
		listing.Unanswered = []error{planFailure}
	}
	for _, agent := range w.plan.agents {
		for _, summary := range w.feeds[agent].containers {
			if w.plan.includes(summary) {
				listing.Containers = append(listing.Containers, summary)
			}
		}
		switch feed := w.feeds[agent]; {
		case feed.failure != nil:
			listing.Unanswered = append(listing.Unanswered, feed.failure)
		case !feed.answered:
			listing.Unanswered = append(listing.Unanswered, fmt.Errorf("node %s has not answered yet", agent.Node))
		}
	}
	return listing
}
