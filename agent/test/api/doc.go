// Package api tests the agent's API and the kubectl plugin against a real API server that has the
// chart's roles. Only the kubelet's port forwarding is a stand-in; e2e has the real one.
package api
