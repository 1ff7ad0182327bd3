// Package corpus runs real programs, leaking and healthy, under the built oakum and a real Prometheus,
// and scores what they report; see docs/benchmarks.md. It judges by the command line, the metrics and
// the kernel alone, and borrows only plumbing from the agent's packages.
package corpus
