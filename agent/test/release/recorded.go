// Package release holds today's programs to what the last release showed and stored. Only tests import
// it, and they go through the built programs alone, so that no change within them needs one here.
//
// testdata/ was written by that release: these same tests ran in its tree with -record. Each .txt
// file lists facts, one a line, that must all still be true. New ones may be added freely. Take a line
// out only together with an upgrade step in the changelog.
package release

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"oakum.io/oakum/agent/test/nodetest"
)

// Recording is set in a release's own tree.
var Recording = flag.Bool("record", false, "write the release's testdata from this tree's programs")

// Path is that of a recorded file.
func Path(t testing.TB, name string) string {
	return filepath.Join(nodetest.Built(t, "agent/test/release/testdata"), name)
}

// Lost names the recorded facts that are not among these.
func Lost(t testing.TB, name string, facts []string) error {
	t.Helper()
	facts = slices.Compact(slices.Sorted(slices.Values(facts)))
	path := Path(t, name+".txt")
	if *Recording {
		nodetest.Write(t, path, []byte(strings.Join(facts, "\n")+"\n"))
	}
	content, err := os.ReadFile(path)
	nodetest.Must(t, err)
	lost := slices.DeleteFunc(strings.Split(strings.TrimSpace(string(content)), "\n"), func(fact string) bool {
		_, kept := slices.BinarySearch(facts, fact)
		return kept
	})
	if len(lost) > 0 {
		return fmt.Errorf("%d lines of %s are no longer true:\n%s", len(lost), path, strings.Join(lost[:min(len(lost), 40)], "\n"))
	}
	return nil
}

// Keeps fails the test if any fact is Lost.
func Keeps(t testing.TB, name string, facts []string) {
	t.Helper()
	if err := Lost(t, name, facts); err != nil {
		t.Error(err)
	}
}

// Values lists all that a JSON document says. Sentences may be reworded, so they only have to be there.
func Values(t testing.TB, document []byte) []string {
	sentence := regexp.MustCompile(`(\b[a-z]+,? ){3}`)
	return flatten(t, document, func(position int, _ any) string { return fmt.Sprint(position) }, func(value any) string {
		if text, isText := value.(string); isText && sentence.MatchString(text) {
			return "is a sentence"
		}
		return literal(value)
	})
}

// Fields lists the fields of a JSON document, and their types.
func Fields(t testing.TB, document []byte) []string {
	return flatten(t, document, func(int, any) string { return "" }, func(value any) string { return fmt.Sprintf("is a %T", value) })
}

// Settings is Values for Kubernetes objects, whose lists go by name and not by position.
func Settings(t testing.TB, document []byte) []string {
	return flatten(t, document, func(_ int, item any) string {
		object, _ := item.(map[string]any)
		return fmt.Sprint(cmp.Or[any](object["name"], object["alert"], ""))
	}, literal)
}

func literal(value any) string {
	text, _ := json.Marshal(value)
	return "= " + string(text)
}

func flatten(t testing.TB, document []byte, index func(int, any) string, leaf func(any) string) (facts []string) {
	t.Helper()
	var walk func(path string, node any)
	walk = func(path string, node any) {
		switch node := node.(type) {
		case map[string]any:
			for name, field := range node {
				walk(path+"."+name, field)
			}
		case []any:
			for position, item := range node {
				walk(path+"["+index(position, item)+"]", item)
			}
		default:
			facts = append(facts, path+" "+leaf(node))
		}
	}
	var root any
	if err := json.Unmarshal(document, &root); err != nil {
		t.Fatalf("%v in %q", err, document)
	}
	walk("", root)
	return facts
}
