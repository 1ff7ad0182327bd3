// Package imports holds the Go packages to their declared dependency graph. Each package's comment ends
// with a line such as "Imports: abi, symbolize.", and must keep to the direction in which reports flow.
package imports

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root, module = "../../..", "oakum.io/oakum/"

// mayImport gives, for each part, the others that it may use. A package belongs to the longest part
// that starts its name, and may always use its own.
var mayImport = map[string][]string{
	"api":       nil,
	"abi":       nil,
	"injector":  nil,
	"symbolize": {"abi"},
	"spill":     {"abi", "injector"},
	"analyze":   {"api", "abi", "symbolize"},
	"report":    {"api", "abi", "symbolize", "analyze"},
	// Outputs only read the report: they know neither sources nor analysis.
	"source": {"api", "abi", "symbolize", "report", "daemon/addon", "injector"},
	"export": {"api", "abi", "symbolize", "report", "daemon/addon", "injector"},

	"daemon/addon": {"api"},
	"daemon":       {"api", "abi", "symbolize", "analyze", "report", "source", "export", "daemon/addon", "injector"},
	"client":       {"api", "source", "injector"},
	"doctor":       {"abi", "report", "source", "cli/launch", "injector"},
	"cli/launch":   {"api", "abi", "symbolize", "analyze", "report", "source", "export", "spill", "injector"},
	"cli":          {"api", "abi", "symbolize", "analyze", "report", "source", "export", "client", "injector"},
	"cli/local": {
		"api", "symbolize", "analyze", "report", "source", "export", "daemon", "daemon/addon", "client", "doctor", "cli", "cli/launch", "injector",
	},
	"cmd": {"cli", "cli/local", "spill"},
}

type goPackage struct {
	comment string
	imports map[string]bool
}

func shortName(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(filepath.ToSlash(path), "agent/"), "internal/")
}

// readPackages reads the files of every system, and leaves tests out.
func readPackages(t *testing.T) map[string]*goPackage {
	packages := map[string]*goPackage{}
	read := func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"test", "testdata", "frontend"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly|parser.ParseComments)
		if err != nil {
			return err
		}
		name := shortName(strings.TrimPrefix(filepath.Dir(path), root+"/"))
		if packages[name] == nil {
			packages[name] = &goPackage{imports: map[string]bool{}}
		}
		packages[name].comment += file.Doc.Text()
		for _, spec := range file.Imports {
			if own, is := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); is {
				packages[name].imports[shortName(own)] = true
			}
		}
		return nil
	}
	for _, tree := range []string{"agent", "injector"} {
		if err := filepath.WalkDir(filepath.Join(root, tree), read); err != nil {
			t.Fatal(err)
		}
	}
	if len(packages) < len(mayImport) {
		t.Fatalf("found only %d packages", len(packages))
	}
	return packages
}

func TestEachPackageImportsWhatItsCommentSays(t *testing.T) {
	declaration := regexp.MustCompile(`Imports: ([^.]*)\.`)
	for name, p := range readPackages(t) {
		want := strings.Join(slices.Sorted(maps.Keys(p.imports)), ", ")
		if want == "" {
			want = "none"
		}
		if found := declaration.FindStringSubmatch(p.comment); found == nil || strings.Join(strings.Fields(found[1]), " ") != want {
			t.Errorf("if the imports of %s are as meant, end its package comment with\n// Imports: %s.", name, want)
		}
	}
}

func partOf(name string) string {
	for ; name != "."; name = filepath.Dir(name) {
		if _, known := mayImport[name]; known {
			break
		}
	}
	return name
}

func TestImportsKeepToTheDirectionInWhichReportsFlow(t *testing.T) {
	for name, p := range readPackages(t) {
		part := partOf(name)
		if part == "." {
			t.Errorf("%s is in none of the parts of mayImport", name)
		}
		for imported := range p.imports {
			if other := partOf(imported); other != part && !slices.Contains(mayImport[part], other) {
				t.Errorf("%s imports %s, but %s may not depend on %s", name, imported, part, other)
			}
		}
	}
}
