// Package scripts runs Python and Ruby programs under the built library, and checks the lines that it
// reports against those that the interpreters themselves give. Run it with make test-scripts.
package scripts
