package usage

import (
	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

// ownStack is the user's own frames in a site's stack.
func (p *Profile) ownStack(site *Site) (stack []uint32) {
	for _, i := range report.Fold(p.Stack(site)).Own {
		stack = append(stack, site.Stack[i])
	}
	return stack
}

// OwnFrame returns the innermost of those.
func (p *Profile) OwnFrame(site *Site) *agentv1.Frame {
	if stack := p.ownStack(site); len(stack) > 0 {
		return p.Frames[stack[0]]
	}
	return &agentv1.Frame{}
}

// Label names a site in one line, as the report of leaks does.
func (p *Profile) Label(site *Site) string { return report.Label(p.Stack(site)) }
