// Package accept tests oakum from outside. It runs the programs in workloads/ under the built
// library and command, and asks the kernel what they cost. It may import nothing from the project.
//
// The tests take minutes and need those files built, so they carry the build tag "accept". Run them
// with "make test-accept" and "make soak".
package accept
