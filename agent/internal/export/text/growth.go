package text

import (
	"fmt"
	"io"
	"strings"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

// Growth is the output of `oakum trace`.
type Growth struct{ *agentv1.Growth }

func (g Growth) WriteTable(out io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "In %.0f seconds the container asked the kernel for %s.\n", g.DurationSeconds, report.Size(g.GrownBytes))
	for i, stack := range g.Stacks[:min(len(g.Stacks), tableSites)] {
		fmt.Fprintf(&text, "\n#%d  %s of %s kept, by %s, in %d samples\n",
			i+1, report.Size(stack.KeptBytes), report.Size(stack.Bytes), report.Printable(stack.Call), stack.Samples)
		writeStack(&text, stack.Stack)
	}
	writeRest(&text, len(g.Stacks))
	_, err := io.WriteString(out, text.String())
	return err
}
