// Package managed holds oakum to services in Go, Node and Java, which are in testdata.
//
// Each service takes the name of a leak, and then "leak", "healthy" or a number of requests to serve at full
// speed. It prints "ready". Once its input ends, it prints by its runtime's own count how fast it has leaked.
// A comment marks the line of each leak.
// Imports: none.
package managed
