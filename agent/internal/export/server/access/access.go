// Package access asks Kubernetes who a caller is and what they may do. Every doubt is a refusal.
// Imports: injector/contract.
package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
)

const (
	// Group holds the resources that RBAC rules name. No API serves them.
	Group = "oakum.io"
	// Audience marks a token that is good for agents and nothing else.
	Audience = "oakum"
	// Memory is how long an answer from Kubernetes is trusted.
	Memory = 10 * time.Second

	rememberedAnswers = 2048
	reviewTimeout     = 30 * time.Second
	// Anyone who can connect can have a token or a ticket reviewed, and must not load the API server that way.
	reviewsPerSecond = 10
	reviewBurst      = 50
)

// Any other error means that Kubernetes could not be asked.
var (
	ErrUnauthenticated = errors.New("not authenticated")
	ErrForbidden       = errors.New("forbidden")
	ErrTooManyReviews  = errors.New("the agent is being shown too many new tokens and tickets; try again soon")
)

// User is who a caller is.
type User = authenticationv1.UserInfo

// Action is what a caller wants to do. An empty namespace or name stands for all.
type Action = authorizationv1.ResourceAttributes

// Guard is safe for concurrent use.
type Guard struct {
	cluster rest.Interface
	memory  time.Duration
	answers *cache.LRUExpireCache
	reviews *rate.Limiter
}

// NewGuard returns a guard that trusts each answer for as long as memory.
func NewGuard(cluster rest.Interface, memory time.Duration) *Guard {
	return &Guard{
		cluster: cluster, memory: memory, answers: cache.NewLRUExpireCache(rememberedAnswers),
		reviews: rate.NewLimiter(reviewsPerSecond, reviewBurst),
	}
}

// Authorize returns nil only if Kubernetes allows the action.
func (g *Guard) Authorize(ctx context.Context, user User, action Action) error {
	spec := authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: &action, User: user.Username, UID: user.UID, Groups: user.Groups,
		Extra: map[string]authorizationv1.ExtraValue{},
	}
	for name, values := range user.Extra {
		spec.Extra[name] = authorizationv1.ExtraValue(values)
	}
	question, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	allowed, err := remember(g, "action", question, func() (bool, error) {
		review := authorizationv1.SubjectAccessReview{Spec: spec}
		err := g.review(ctx, "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)
		return review.Status.Allowed, err
	})
	if err != nil || allowed {
		return err
	}
	return fmt.Errorf("%w: user %q may not %s", ErrForbidden, user.Username, describe(action))
}

func describe(action Action) string {
	text := action.Verb + " " + action.Resource
	if action.Group != "" {
		text += "." + action.Group
	}
	if action.Name != "" {
		text += fmt.Sprintf(" %q", action.Name)
	}
	if action.Namespace != "" {
		text += fmt.Sprintf(" in the namespace %q", action.Namespace)
	}
	return text
}

// review posts an object, and fills in its status.
func (g *Guard) review(ctx context.Context, path string, object any) error {
	question, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return ask(ctx, g.cluster.Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body(question), object)
}

func ask(ctx context.Context, request *rest.Request, answer any) error {
	body, err := request.Timeout(reviewTimeout).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("the agent cannot check callers with the API server: %w", err)
	}
	return json.Unmarshal(body, answer)
}
