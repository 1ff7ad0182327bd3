package server

import (
	"fmt"
	"slices"

	"oakum.io/oakum/agent/internal/insight"
)

const (
	// A byte that is not UTF-8 becomes three, and the rest of the report needs room too.
	maxSitesBytes = maxAnswerBytes / 4
	// What a site or a frame takes besides its text.
	framingBytes = 64
)

// fitted leaves out the least of a report's sites if they would not fit in one message.
func fitted(whole insight.Report) insight.Report {
	bytes := 0
	for i, site := range whole.Leaks.Sites {
		bytes += framingBytes
		for _, frame := range site.Stack {
			bytes += framingBytes + len(frame.Function) + len(frame.File) + len(frame.Module) + len(frame.BuildID)
		}
		if bytes > maxSitesBytes {
			leaks := *whole.Leaks
			note := fmt.Sprintf("The report is too large, so it has only the worst %d of %d sites.", i, len(leaks.Sites))
			leaks.Sites = leaks.Sites[:i]
			whole.Leaks, whole.Notes = &leaks, append(slices.Clone(whole.Notes), note)
			break
		}
	}
	return whole
}
