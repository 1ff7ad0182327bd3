package manual

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../../../"

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(root + file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// files returns the repository's files that match git's pathspecs, new ones included.
func files(t *testing.T, pathspecs ...string) []string {
	t.Helper()
	arguments := []string{"-C", root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"}
	listing, err := exec.CommandContext(t.Context(), "git", append(arguments, pathspecs...)...).Output()
	if err != nil || len(listing) == 0 {
		t.Fatalf("git lists no files for %s: %v", pathspecs, err)
	}
	return strings.Split(strings.TrimSuffix(string(listing), "\x00"), "\x00")
}

func pages(t *testing.T) []string { return files(t, "README.md", "docs/*.md") }

// matches returns the first group of each match in those texts, sorted and without repeats.
func matches(pattern string, texts ...string) (found []string) {
	expression := regexp.MustCompile(pattern)
	for _, text := range texts {
		for _, match := range expression.FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

var (
	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func prose(t *testing.T, page string) string { return codeBlock.ReplaceAllString(read(t, page), "") }

// leadsSomewhere takes a path from the root, with or without an anchor such as GitHub gives a heading.
func leadsSomewhere(t *testing.T, link string) bool {
	file, anchor, hasAnchor := strings.Cut(link, "#")
	if _, err := os.Stat(root + file); err != nil || !hasAnchor {
		return err == nil
	}
	return slices.ContainsFunc(matches(`(?m)^#+ (.*)`, prose(t, file)), func(heading string) bool {
		return anchor == strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	})
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range append(pages(t), "CHANGELOG.md") {
		for _, link := range matches(`\]\(([^):]+)\)`, prose(t, page)) {
			target := path.Join(path.Dir(page), link)
			if strings.HasPrefix(link, "#") {
				target = page + link
			}
			if !leadsSomewhere(t, target) {
				t.Errorf("%s has a dead link to %s", page, link)
			}
		}
	}
}

func TestEveryPageThatTheSourceNamesExists(t *testing.T) {
	for _, file := range files(t, ":!*.md") {
		for _, link := range matches(`\b(docs/[\w-]+\.(?:md|png)(?:#[\w-]+)?)`, read(t, file)) {
			if !leadsSomewhere(t, link) {
				t.Errorf("%s names %s, which does not exist", file, link)
			}
		}
	}
}

func TestEveryPathAndTargetThatAPageNamesExists(t *testing.T) {
	targets := matches(`(?m)^([a-z][\w-]*):`, readAll(t, "Makefile", "mk/*.mk")...)
	for _, page := range pages(t) {
		text := read(t, page)
		for _, file := range matches("[` ]((?:agent|allocator|charts|dashboards|e2e|injector|mk)/[\\w./-]*\\w)", text) {
			if !leadsSomewhere(t, file) {
				t.Errorf("%s names %s, which does not exist", page, file)
			}
		}
		for _, target := range matches("(?m)(?:^|`)make ([a-z][\\w-]*)(?:[ `]|$)", text) {
			if !slices.Contains(targets, target) {
				t.Errorf("%s names `make %s`, which is no target", page, target)
			}
		}
	}
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	links := matches(`\]\((docs/[\w-]+\.md)`, read(t, "README.md"))
	for _, page := range files(t, "docs/*.md") {
		if !slices.Contains(links, page) {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}

func TestTheManualStaysShort(t *testing.T) {
	for limit, texts := range map[int][]string{800: readAll(t, "README.md"), 20_000: readAll(t, pages(t)...)} {
		if words := len(strings.Fields(strings.Join(texts, " "))); words >= limit {
			t.Errorf("%d words in %d files, which must stay under %d", words, len(texts), limit)
		}
	}
}

func readAll(t *testing.T, pathspecs ...string) (texts []string) {
	t.Helper()
	for _, file := range files(t, pathspecs...) {
		texts = append(texts, read(t, file))
	}
	return texts
}
