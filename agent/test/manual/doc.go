// Package manual holds README.md and docs/ to the code: links and paths lead somewhere, the reference
// lists what the programs have, and the whole stays short. `make lint-docs` runs it.
package manual
