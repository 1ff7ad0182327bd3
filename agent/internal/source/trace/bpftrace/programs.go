// Package bpftrace holds the programs that the agent runs. They are constants: all that varies is given to
// them as numbers on bpftrace's command line.
//
// They are written for bpftrace 0.17, and use kprobes alone. There, tracepoints need tracefs, and kfuncs
// need that and CAP_SYS_ADMIN.
// Imports: none.
package bpftrace

import _ "embed"

// Watch times page faults and reports OOM kills, for the whole node and until it is stopped.
//
//go:embed watch.bt
var Watch string

// Growth samples the system calls by which one cgroup maps memory. Its arguments are the cgroup's id and
// a number of seconds.
//
//go:embed growth.bt
var Growth string
