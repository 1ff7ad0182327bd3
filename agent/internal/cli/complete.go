package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/client"
)

// A shell is frozen while it waits.
const completionTimeout = 10 * time.Second

func complete(command *cobra.Command, flag string, with cobra.CompletionFunc) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, with))
}

func matching(names []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveNoFileComp
}

// fromCluster offers nothing if the cluster cannot be asked.
func (f *clusterFlags) fromCluster(list func(ctx context.Context, cluster *client.Cluster, namespace string, arguments []string) []string) cobra.CompletionFunc {
	return func(command *cobra.Command, arguments []string, typed string) ([]string, cobra.ShellCompDirective) {
		cluster, namespace, err := f.connect()
		if err != nil {
			return matching(nil, typed)
		}
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		return matching(list(ctx, cluster, namespace, arguments), typed)
	}
}

func (f *clusterFlags) completeNames(resource string) cobra.CompletionFunc {
	return f.fromCluster(func(ctx context.Context, cluster *client.Cluster, _ string, _ []string) []string {
		names, _ := cluster.Names(ctx, resource)
		return names
	})
}

func (f *clusterFlags) completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, _ := f.loader().RawConfig()
	return matching(slices.Sorted(maps.Keys(config.Contexts)), typed)
}

func (f *clusterFlags) completePods(command *cobra.Command, arguments []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(arguments) > 0 {
		return matching(nil, typed)
	}
	prefix := "pod/"
	if isPlugin(command) && !strings.HasPrefix(prefix, typed) && !strings.HasPrefix(typed, prefix) {
		prefix = ""
	}
	return f.fromCluster(func(ctx context.Context, cluster *client.Cluster, namespace string, _ []string) (names []string) {
		pods, _ := cluster.Pods(ctx, namespace, "")
		for _, pod := range pods {
			names = append(names, prefix+pod.Name)
		}
		return names
	})(command, arguments, typed)
}

func listContainers(ctx context.Context, cluster *client.Cluster, namespace string, arguments []string) (names []string) {
	if len(arguments) == 0 {
		return nil
	}
	pod, err := cluster.Pod(ctx, namespace, arguments[0][strings.Index(arguments[0], "/")+1:])
	if pod == nil || err != nil {
		return nil
	}
	for _, container := range pod.Spec.Containers {
		names = append(names, container.Name)
	}
	return names
}
