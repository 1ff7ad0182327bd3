package server

import (
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"google.golang.org/protobuf/proto"

	agentv1 "oakum.io/oakum/agent/api/v1"
)

func TestAHugeReportKeepsItsWorstSitesAndSaysSo(t *testing.T) {
	whole := &agentv1.Report{Leaks: &agentv1.Leaks{Sites: make([]*agentv1.Site, 4096)}}
	stack := []*agentv1.Frame{{Function: strings.Repeat("\xff", 16<<10)}}
	for i := range whole.Leaks.Sites {
		whole.Leaks.Sites[i] = &agentv1.Site{Stack: stack}
	}
	message := fitted(whole)
	if _, err := proto.Marshal(message); err != nil {
		t.Fatal(err)
	}
	if proto.Size(message) > maxAnswerBytes || len(message.GetLeaks().GetSites()) == 0 || len(message.GetNotes()) != 1 {
		t.Errorf("got %d bytes, %d sites and the notes %q", proto.Size(message), len(message.GetLeaks().GetSites()), message.GetNotes())
	}
	if len(whole.Leaks.Sites) != 4096 {
		t.Error("the source's own report was changed")
	}
}

func TestTextThatIsNotUTF8IsStillSent(t *testing.T) {
	shared := &agentv1.Growth{Notes: []string{"\xff"}, Stacks: []*agentv1.GrowthStack{{Stack: []*agentv1.Frame{{Function: "a\xffb"}}}}}
	sent := sendable(shared)
	if _, err := proto.Marshal(sent); err != nil || sent.Stacks[0].Stack[0].Function != "a\ufffdb" || shared.Notes[0] != "\xff" {
		t.Errorf("got %v from %v: %v", sent, shared, err)
	}
}

func TestAShrunkProfileKeepsItsLargestSitesAndItsTotal(t *testing.T) {
	const sites = 1000
	whole := &profile.Profile{SampleType: []*profile.ValueType{{Type: "inuse_space"}}, PeriodType: &profile.ValueType{}}
	for i := range int64(sites) {
		location := &profile.Location{ID: uint64(i + 1), Address: uint64(i + 1)}
		whole.Location = append(whole.Location, location)
		whole.Sample = append(whole.Sample, &profile.Sample{Location: []*profile.Location{location}, Value: []int64{i + 1}})
	}
	part := shrunk(whole, 20*sampleBytes)
	var total int64
	for _, sample := range part.Sample {
		total += sample.Value[0]
	}
	if err := part.CheckValid(); err != nil || len(part.Location) > 20 || part.Sample[0].Value[0] != sites || total != sites*(sites+1)/2 {
		t.Errorf("got %d bytes at %d locations: %v", total, len(part.Location), err)
	}
}
