// Package lifetimes trains a model on one version of a real program and tries it on another; see
// docs/benchmarks.md. It uses the built oakum, and the agent's packages only to read what that writes.
package lifetimes
