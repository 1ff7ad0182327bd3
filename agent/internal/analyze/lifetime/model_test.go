package lifetime

import (
	"oakum.io/oakum/agent/internal/abi"
)

// Predict returns each site's class, or LifetimeUnknown if the model knows too few of its names.
func (m *Model) Predict(sites ...Site) []abi.Lifetime {
	classes, predict := make([]abi.Lifetime, len(sites)), m.predictor()
	for i, site := range sites {
		classes[i] = predict(site.tokens())
	}
	return classes
}
