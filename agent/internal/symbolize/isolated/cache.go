package isolated

import "oakum.io/oakum/agent/internal/symbolize"

// A cache belongs to one container. Paths, build ids and contents are all the pod's to choose, and an
// overlay mount gives the same file another device number in each container, so nothing is shared.
type cache struct {
	answers answers
	bytes   int
}

// put returns the change in the cache's size.
func (c *cache) put(call symbolize.Call, a *answer) int {
	if c.answers == nil {
		c.answers = answers{}
	}
	change := a.bytes() - c.answers[call].bytes()
	c.answers[call] = a
	c.bytes += change
	return change
}

// shrink drops what is not followed or, if that is nothing, all. It returns the change in size.
func (c *cache) shrink() int {
	var kept cache
	for call, a := range c.answers {
		if a.followed {
			kept.put(call, a)
		}
	}
	if kept.bytes == c.bytes {
		kept = cache{}
	}
	change := kept.bytes - c.bytes
	*c = kept
	return change
}
