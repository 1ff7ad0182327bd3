package server

import (
	"fmt"
	"slices"

	"oakum.io/oakum/agent/internal/insight"
	"oakum.io/oakum/agent/internal/report"
)

const (
	// A byte that is not UTF-8 becomes three, and the rest of the report needs room too.
	maxSitesBytes    = maxAnswerBytes / 4
	maxDanglingBytes = maxAnswerBytes / 32
	// What a site or a frame takes besides its text.
	framingBytes = 64
)

// fitted leaves out the least of a report's sites if they would not fit in one message.
func fitted(whole insight.Report) insight.Report {
	leaks := *whole.Leaks
	whole.Leaks, whole.Notes = &leaks, slices.Clone(whole.Notes)
	if fit := fitting(leaks.Sites, func(site report.Site) []report.Frame { return site.Stack }, maxSitesBytes); fit < len(leaks.Sites) {
		whole.Notes = append(whole.Notes, fmt.Sprintf("The report is too large, so it has only the worst %d of %d sites.", fit, len(leaks.Sites)))
		leaks.Sites = leaks.Sites[:fit]
	}
	dangling := leaks.DanglingSites
	if fit := fitting(dangling, func(site report.DanglingSite) []report.Frame { return site.Stack }, maxDanglingBytes); fit < len(dangling) {
		whole.Notes = append(whole.Notes, fmt.Sprintf("The report is too large, so it has only %d of %d dangling sites.", fit, len(dangling)))
		leaks.DanglingSites = dangling[:fit]
	}
	return whole
}

func fitting[Site any](sites []Site, stackOf func(Site) []report.Frame, roomBytes int) int {
	for i, site := range sites {
		roomBytes -= framingBytes
		for _, frame := range stackOf(site) {
			roomBytes -= framingBytes + len(frame.Function) + len(frame.File) + len(frame.Module) + len(frame.BuildID)
		}
		if roomBytes < 0 {
			return i
		}
	}
	return len(sites)
}
