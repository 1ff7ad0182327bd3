// Package agentv1 is the node agent's gRPC API. `make api` writes the other Go files from the .proto
// files. It depends on gRPC and protobuf only.
package agentv1

// Port is where the chart's agent serves this API.
const Port = 9793
