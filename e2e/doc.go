// Package e2e tests the chart and the image on a real cluster, as a user would: through Helm, the
// API server, Prometheus and `kubectl oakum`.
// Of the product's packages it depends on injector/contract alone.
//
// The tests have the build tag e2e. They take the cluster from KUBECONFIG, which must be set, and
// they install, upgrade and uninstall oakum there. See docs/testing.md.
package e2e
