// Package usage runs real programs, sampled and instrumented, and checks the scores and findings that
// come out; see docs/cut-waste.md. It uses the built oakum and libraries, and the agent's usage package.
package usage
