package lifetime

import "oakum.io/oakum/agent/internal/abi"

// Model is a trained network with its vocabulary. It never changes, so it is safe for concurrent use.
type Model struct {
	vocabulary vocabulary
	network    *network
}

// Predict returns each site's class, or LifetimeUnknown if the model knows too few of its names.
func (m *Model) Predict(sites ...Site) []abi.Lifetime {
	classes, predict := make([]abi.Lifetime, len(sites)), m.predictor()
	for i, site := range sites {
		classes[i] = predict(site.tokens())
	}
	return classes
}

func (m *Model) predictor() func(tokens []string) abi.Lifetime {
	pass := m.network.newPass()
	return func(tokens []string) abi.Lifetime {
		if !m.vocabulary.recognises(tokens) {
			return abi.LifetimeUnknown
		}
		return (*tally)(pass.forward(m.vocabulary.encode(tokens))).largest()
	}
}
