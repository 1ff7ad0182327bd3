// Package kube connects to an API server. It leaves out the full clientset, whose start-up would cost
// every oakum process several megabytes.
// Imports: none.
package kube

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ServiceConfig reads the kubeconfig or, if that is empty, the pod's service account.
func ServiceConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig != "" {
		return UserConfig(kubeconfig, "")
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("no service account to reach the API server with; outside a pod, give --kubeconfig: %w", err)
	}
	return config, nil
}

// UserConfig finds a configuration as kubectl does. Either argument may be empty.
func UserConfig(kubeconfig, context string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured; give --kubeconfig or set %s", clientcmd.RecommendedConfigPathEnvVar)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return config, nil
}

// NewClient returns a client for the core API group. AbsPath reaches the other groups.
func NewClient(config *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("registering the core types: %w", err)
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = "oakum"
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the API client: %w", err)
	}
	return client, nil
}
