package webhook

import (
	"errors"
	"net/http"
	"testing"
)

func TestCostlyCheckFailsUntilItPassesAndIsThenNotRunAgain(t *testing.T) {
	runs := 0
	check := untilFirstPass(func(*http.Request) error {
		if runs++; runs != 2 {
			return errors.New("not serving")
		}
		return nil
	})
	if first, second, third := check(nil), check(nil), check(nil); first == nil || second != nil || third != nil || runs != 2 {
		t.Errorf("got %v, %v and %v from %d runs", first, second, third, runs)
	}
}
