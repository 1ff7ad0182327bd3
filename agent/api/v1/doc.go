// Package agentv1 defines the report, and the gRPC API that serves it. `make api` writes the .pb.go
// files from the .proto files.
package agentv1

// Port is where the chart's agent serves this API.
const Port = 9793
