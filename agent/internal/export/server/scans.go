package server

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/utils/lru"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

// A scan pauses a program and costs it CPU, so these hold for all callers together.
const (
	scanPeriod           = 20 * time.Second // for each container
	scanBurst            = 3
	scansAtOnce          = 2
	rememberedContainers = 1024
	// For a snapshot to reach the caller.
	transferTimeout = 15 * time.Minute
)

// A scanGate decides whether a container may be scanned now.
type scanGate struct {
	mutex    sync.Mutex // guards the two below
	paces    *lru.Cache // of each container's *rate.Limiter
	underWay map[agentv1.Key]bool
}

func newScanGate() *scanGate {
	return &scanGate{paces: lru.New(rememberedContainers), underWay: map[agentv1.Key]bool{}}
}

func (g *scanGate) enter(key agentv1.Key, now time.Time) error {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	pace, found := g.paces.Get(key)
	if !found {
		pace = rate.NewLimiter(rate.Every(scanPeriod), scanBurst)
		g.paces.Add(key, pace)
	}
	switch {
	case g.underWay[key]:
		return status.Errorf(codes.ResourceExhausted, "%s is being scanned already; 'leaks' shows the result when that is done", key)
	case len(g.underWay) >= scansAtOnce:
		return status.Errorf(codes.ResourceExhausted, "the node runs %d requested scans at a time; try again soon", scansAtOnce)
	case !pace.(*rate.Limiter).AllowN(now, 1):
		return status.Errorf(codes.ResourceExhausted, "%s may be scanned once in %v; 'leaks' shows the latest proof", key, scanPeriod)
	}
	g.underWay[key] = true
	return nil
}

func (g *scanGate) leave(key agentv1.Key) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	delete(g.underWay, key)
}

type scanRequest interface {
	GetName() *agentv1.ContainerName
	GetTimeout() *durationpb.Duration
}

// admitScan must be followed by leaving the gate, unless it fails.
func (s service) admitScan(ctx context.Context, request scanRequest) (key agentv1.Key, wait time.Duration, err error) {
	if key, err = s.reach(ctx, userOf(ctx), "create", scans, request.GetName()); err != nil {
		return key, 0, err
	}
	if wait = request.GetTimeout().AsDuration(); request.GetTimeout() == nil {
		wait = agentv1.DefaultScanWait
	}
	if wait < agentv1.ShortestScanWait || wait > agentv1.LongestScanWait {
		return key, 0, status.Errorf(codes.InvalidArgument, "a scan's timeout is from %v to %v, not %v", agentv1.ShortestScanWait, agentv1.LongestScanWait, wait)
	}
	if err = s.scans.enter(key, time.Now()); err == nil {
		s.log.Info("scanning on request", "user", userOf(ctx).Username, "container", key.String())
	}
	return key, wait, err
}

func (s service) ProveLeaks(ctx context.Context, request *agentv1.ProveLeaksRequest) (*agentv1.ProveLeaksResponse, error) {
	key, wait, err := s.admitScan(ctx, request)
	if err != nil {
		return nil, err
	}
	defer s.scans.leave(key)
	ctx, cancel := context.WithTimeout(ctx, wait+answerTimeout)
	defer cancel()
	found, err := s.source.Prove(ctx, key, wait)
	if err != nil {
		return nil, err
	}
	return &agentv1.ProveLeaksResponse{Report: fitted(found)}, nil
}

func (s service) TakeSnapshot(request *agentv1.TakeSnapshotRequest, stream agentv1.AgentService_TakeSnapshotServer) error {
	key, wait, err := s.admitScan(stream.Context(), request)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(stream.Context(), wait+transferTimeout)
	defer cancel()
	// A caller who stops reading blocks Send, and must not hold the gate for ever.
	leave := sync.OnceFunc(func() { s.scans.leave(key) })
	context.AfterFunc(ctx, leave)
	defer leave()
	file, err := s.source.Snapshot(ctx, key, wait)
	if err != nil {
		return err
	}
	defer file.Close()
	return sendParts(file, func(part []byte) error { return stream.Send(&agentv1.TakeSnapshotResponse{Part: part}) })
}
