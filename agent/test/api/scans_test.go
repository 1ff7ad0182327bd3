package api

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/test/nodetest"
)

func (s source) Prove(ctx context.Context, key agentv1.Key, _ time.Duration) (*agentv1.Report, error) {
	return s.Report(ctx, key, false)
}

func (s source) Usage(ctx context.Context, key agentv1.Key) ([]byte, error) {
	return s.Profile(ctx, key, false)
}

// scanner returns the token of a new service account that may view and scan shop.
func (w *world) scanner(t *testing.T, name string, audiences ...string) string {
	w.grant(t, "system:serviceaccount:shop:"+name, "shop", "oakum-scan")
	return w.viewer(t, name, audiences...)
}

func (w *world) testScans(t *testing.T) {
	name := func(namespace, pod string) *agentv1.ContainerName {
		return &agentv1.ContainerName{Namespace: namespace, Pod: pod, Container: "app"}
	}
	prove := func(c caller, name *agentv1.ContainerName, wait time.Duration) error {
		_, err := c.ProveLeaks(c.ctx, &agentv1.ProveLeaksRequest{Name: name, Timeout: durationpb.New(wait)})
		return err
	}
	viewer, editor := w.east.withToken(t, w.viewer(t, "onlooker", "oakum")), w.east.withToken(t, w.scanner(t, "prover", "oakum"))
	wantCode(t, "a viewer", prove(viewer, name("shop", "web"), time.Second), codes.PermissionDenied)
	wantCode(t, "an editor elsewhere", prove(editor, name("bank", "vault"), time.Second), codes.PermissionDenied)
	wantCode(t, "an hour", prove(editor, name("shop", "web"), time.Hour), codes.InvalidArgument)
	wantCode(t, "an editor", prove(editor, name("shop", "web"), time.Second), codes.OK)

	stream, err := viewer.TakeSnapshot(viewer.ctx, &agentv1.TakeSnapshotRequest{Name: name("shop", "web")})
	must(t, err)
	_, err = stream.Recv()
	wantCode(t, "a viewer's snapshot", err, codes.PermissionDenied)

	// Far fewer calls than a user's own pace allows.
	for range 20 {
		err = prove(editor, name("shop", "web"), time.Second)
	}
	wantCode(t, "many scans in a row", err, codes.ResourceExhausted)
}

// scanRealPod needs a pod whose process has lost 8 MiB.
func (w *world) scanRealPod(t *testing.T, viewer, agentAddress string) {
	c := (&agent{grpcAddress: agentAddress}).withToken(t, w.viewer(t, "profiler", "oakum"))
	saved, err := c.usage(&agentv1.ContainerName{Namespace: "shop", Pod: "real", Container: "app"})
	must(t, err)
	if profile, err := usage.Decode(saved); err != nil || profile.Target != "shop/real/app" || len(profile.Sites) == 0 {
		t.Errorf("the usage profile is %+v: %v", profile, err)
	}
	if got := plugin(t, viewer, "leaks --prove pod/real"); !strings.Contains(got.Stderr, "may not create scans.oakum.io") {
		t.Errorf("as a viewer, got %+v", got)
	}
	if runtime.GOARCH != "amd64" {
		t.Skip("only x86-64 has pauses, and so scans")
	}

	editor, file := w.kubeconfig(t, clientcmdapi.AuthInfo{Token: w.scanner(t, "fixer")}), filepath.Join(t.TempDir(), "heap.snapshot")
	// A busy machine can make a pause too slow.
	succeed := func(arguments string) (got nodetest.Outcome) {
		nodetest.Eventually(t, func() error {
			if got = plugin(t, editor, arguments); got.Status != 0 {
				return fmt.Errorf("%s: got %+v", arguments, got)
			}
			return nil
		})
		return got
	}
	succeed("snapshot pod/real -o " + file)
	for _, arguments := range []string{"leaks --prove pod/real --json", "scan " + file + " --json"} {
		var leaks *agentv1.Leaks
		got := succeed(arguments)
		must(t, json.Unmarshal([]byte(got.Stdout), &leaks))
		if len(leaks.Sites) == 0 || *leaks.Sites[0].UnreachableBytes == 0 || leaks.Proof.UnreachableBytes < 7<<20 {
			t.Errorf("%s: got %+v", arguments, got)
		}
	}
}
