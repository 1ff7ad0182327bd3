package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // the one built-in provider that kubectl still has
	"k8s.io/client-go/tools/clientcmd"

	"oakum.io/oakum/agent/internal/client"
)

// clusterFlags are kubectl's. They come from clientcmd, because cli-runtime would link kustomize and
// every API group into the agent.
type clusterFlags struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
	node      string
}

func addClusterFlags(command *cobra.Command) *clusterFlags {
	f := &clusterFlags{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&f.overrides, command.Flags(), names)
	command.Flags().StringVar(&f.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "the kubeconfig `FILE` (default as for kubectl)")
	complete(command, "namespace", f.completeNames("namespaces"))
	complete(command, "context", f.completeContexts)
	return f
}

func (f *clusterFlags) addNodeFlag(command *cobra.Command, usage string) {
	command.Flags().StringVar(&f.node, "node", "", usage)
	complete(command, "node", f.completeNames("nodes"))
}

func (f *clusterFlags) loader() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.rules, &f.overrides)
}

// connect also returns the namespace that the flags or the kubeconfig name.
func (f *clusterFlags) connect() (*client.Cluster, string, error) {
	loader := f.loader()
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured; give --kubeconfig or set KUBECONFIG")
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	cluster, err := client.NewCluster(config)
	return cluster, namespace, err
}
