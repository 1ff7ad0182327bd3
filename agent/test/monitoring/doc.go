// Package monitoring tests the dashboards and alerts against a real Prometheus, agent, injector and
// API server, and Grafana's own formatting code. It holds only tests, and lies under agent/ so that
// it may depend on nodetest and abi.
package monitoring
