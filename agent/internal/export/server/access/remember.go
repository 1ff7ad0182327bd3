package access

import "crypto/sha256"

// A question is kept as a hash, so that its size is bounded and no token stays in memory.
type question struct {
	kind string
	hash [sha256.Size]byte
}

// remember returns a recent answer, or finds one. Errors are not remembered.
func remember[T any](g *Guard, kind string, text []byte, find func() (T, error)) (T, error) {
	key := question{kind, sha256.Sum256(text)}
	if answer, found := g.answers.Get(key); found {
		return answer.(T), nil
	}
	answer, err := find()
	if err == nil {
		g.answers.Add(key, answer, g.memory)
	}
	return answer, err
}
