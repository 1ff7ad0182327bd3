package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/source/scan"
)

// Prove is Report after a scan, for which the agent waits as long as it is told to.
func (c Container) Prove(ctx context.Context, wait time.Duration) (*agentv1.Report, error) {
	return reportIn(ask(ctx, c.Agent, agentv1.AgentServiceClient.ProveLeaks, &agentv1.ProveLeaksRequest{Name: c.name(), Timeout: durationpb.New(wait)}))
}

// Snapshot writes a file for `oakum scan`.
func (c Container) Snapshot(ctx context.Context, out io.Writer, wait time.Duration) error {
	return c.Agent.call(ctx, func(ctx context.Context, api agentv1.AgentServiceClient) error {
		stream, err := api.TakeSnapshot(ctx, &agentv1.TakeSnapshotRequest{Name: c.name(), Timeout: durationpb.New(wait)})
		if err != nil {
			return err
		}
		return receiveParts(out, stream.Recv, maxSnapshotBytes)
	})
}

// An agent must not be able to fill the caller's disk or memory.
const maxSnapshotBytes, maxUsageBytes = 2 * scan.MaxGraphBytes, 256 << 20

func receiveParts[Message interface{ GetPart() []byte }](out io.Writer, receive func() (Message, error), mostBytes int64) error {
	for {
		message, err := receive()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if mostBytes -= int64(len(message.GetPart())); mostBytes < 0 {
			return errors.New("the agent sends more than such a file can hold")
		}
		if _, err := out.Write(message.GetPart()); err != nil {
			return err
		}
	}
}

// Usage returns a saved usage profile.
func (c Container) Usage(ctx context.Context) ([]byte, error) {
	var file bytes.Buffer
	err := c.Agent.call(ctx, func(ctx context.Context, api agentv1.AgentServiceClient) error {
		stream, err := api.GetUsage(ctx, &agentv1.GetUsageRequest{Name: c.name()})
		if err != nil {
			return err
		}
		return receiveParts(&file, stream.Recv, maxUsageBytes)
	})
	return file.Bytes(), err
}
