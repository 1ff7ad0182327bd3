// Package agentv1 defines the report, and the gRPC API that serves it. `make api` writes the .pb.go
// files from the .proto files.
// Imports: none.
package agentv1

import "time"

// Port is where the chart's agent serves this API.
const Port = 9793

// How long a caller may wait for a scan, and may trace.
const (
	ShortestScanWait, DefaultScanWait, LongestScanWait = time.Second, time.Minute, 10 * time.Minute
	ShortestTrace, LongestTrace                        = time.Second, time.Minute
)
