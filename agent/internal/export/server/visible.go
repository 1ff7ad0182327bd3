package server

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/validation"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/export/server/access"
)

// The resources that RBAC rules name.
const (
	reports = "reports"
	traces  = "traces"
	scans   = "scans"
)

// visible lists the containers that match the filter and that the user may see. Whether a named
// namespace is refused does not depend on what runs in it.
func (s *Server) visible(ctx context.Context, user access.User, verb string, filter *agentv1.Filter) ([]*agentv1.Container, error) {
	namespace, pod := filter.GetNamespace(), filter.GetPod()
	if err := checkNames(namespace, pod); err != nil {
		return nil, err
	}
	refused := s.authorize(ctx, user, verb, reports, namespace, pod)
	if refused != nil && (namespace != "" || status.Code(refused) != codes.PermissionDenied) {
		return nil, refused
	}
	var found []*agentv1.Container
	allowed := map[string]bool{}
	for _, summary := range s.source.Summaries() {
		if (namespace != "" && summary.Namespace != namespace) || (pod != "" && summary.Pod != pod) {
			continue
		}
		if _, asked := allowed[summary.Namespace]; refused != nil && !asked {
			err := s.authorize(ctx, user, verb, reports, summary.Namespace, "")
			if err != nil && status.Code(err) != codes.PermissionDenied {
				return nil, err
			}
			allowed[summary.Namespace] = err == nil
		}
		if refused == nil || allowed[summary.Namespace] {
			found = append(found, summary)
		}
	}
	if namespace == "" && refused == nil {
		return found, nil // Whoever may see all namespaces may see former ones, and is spared a request for each.
	}
	found, err := s.source.WithoutFormer(ctx, found)
	return found, refusal(err)
}

// reach returns a container's key if the user may do this to it.
func (s *Server) reach(ctx context.Context, user access.User, verb, resource string, name *agentv1.ContainerName) (agentv1.Key, error) {
	key := agentv1.Key{Namespace: name.GetNamespace(), Pod: name.GetPod(), Container: name.GetContainer()}
	if key.Pod == "" || len(validation.IsDNS1123Label(key.Container)) > 0 {
		return key, status.Error(codes.InvalidArgument, "name a namespace, a pod and a container")
	}
	if err := checkNames(key.Namespace, key.Pod); err != nil {
		return key, err
	}
	return key, s.authorize(ctx, user, verb, resource, key.Namespace, key.Pod)
}

func checkNames(namespace, pod string) error {
	switch {
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return status.Errorf(codes.InvalidArgument, "%.80q is not the name of a namespace", namespace)
	case pod != "" && len(validation.IsDNS1123Subdomain(pod)) > 0:
		return status.Errorf(codes.InvalidArgument, "%.80q is not the name of a pod", pod)
	case pod != "" && namespace == "":
		return status.Error(codes.InvalidArgument, "a pod needs a namespace")
	}
	return nil
}
