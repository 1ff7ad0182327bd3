//go:build !noprofiler

package main

import _ "net/http/pprof"
