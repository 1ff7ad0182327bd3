package access

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
)

const (
	serviceAccountPrefix = "system:serviceaccount:"
	serviceAccountsGroup = "system:serviceaccounts"
	anonymousUser        = "system:anonymous"
	unauthenticatedGroup = "system:unauthenticated"
	// Each one costs a review.
	maxImpersonatedGroups = 32
)

// impersonate obeys kubectl's --as, --as-group and --as-uid, by the API server's rules.
func (g *Guard) impersonate(ctx context.Context, caller User, header http.Header) (User, error) {
	for name := range header {
		if strings.HasPrefix(name, authenticationv1.ImpersonateUserExtraHeaderPrefix) {
			return User{}, fmt.Errorf("%w: the agent cannot impersonate a user's extra fields", ErrForbidden)
		}
	}
	user := User{
		Username: header.Get(authenticationv1.ImpersonateUserHeader),
		UID:      header.Get(authenticationv1.ImpersonateUIDHeader),
		Groups:   slices.Clone(header.Values(authenticationv1.ImpersonateGroupHeader)),
	}
	switch {
	case user.Username == "" && user.UID == "" && len(user.Groups) == 0:
		return caller, nil
	case user.Username == "" || len(user.Groups) > maxImpersonatedGroups:
		return User{}, fmt.Errorf("%w: impersonation needs a user, and at most %d groups", ErrForbidden, maxImpersonatedGroups)
	}

	needed := []Action{{Resource: "users", Name: user.Username}}
	for _, group := range user.Groups {
		needed = append(needed, Action{Resource: "groups", Name: group})
	}
	if user.UID != "" {
		needed = append(needed, Action{Group: authenticationv1.GroupName, Resource: "uids", Name: user.UID})
	}
	if namespace, name, found := splitServiceAccount(user.Username); found {
		needed[0] = Action{Resource: "serviceaccounts", Namespace: namespace, Name: name}
		if len(user.Groups) == 0 {
			user.Groups = []string{serviceAccountsGroup, serviceAccountsGroup + ":" + namespace}
		}
	}
	for _, action := range needed {
		action.Verb = "impersonate"
		if err := g.Authorize(ctx, caller, action); err != nil {
			return User{}, err
		}
	}
	if user.Username != anonymousUser && !slices.Contains(user.Groups, unauthenticatedGroup) {
		user.Groups = append(user.Groups, authenticatedGroup)
	}
	return user, nil
}

func splitServiceAccount(username string) (namespace, name string, found bool) {
	account, found := strings.CutPrefix(username, serviceAccountPrefix)
	namespace, name, _ = strings.Cut(account, ":")
	return namespace, name, found && namespace != "" && name != "" && !strings.Contains(name, ":")
}
