package lifetime

import "oakum.io/oakum/agent/internal/abi"

// Model is a trained network with its vocabulary. It never changes, so it is safe for concurrent use.
type Model struct {
	vocabulary vocabulary
	network    *network
}

// predictor gives LifetimeUnknown for a site if the model knows too few of its names.
func (m *Model) predictor() func(tokens []string) abi.Lifetime {
	pass := m.network.newPass()
	return func(tokens []string) abi.Lifetime {
		if !m.vocabulary.recognises(tokens) {
			return abi.LifetimeUnknown
		}
		return (*tally)(pass.forward(m.vocabulary.encode(tokens))).largest()
	}
}
