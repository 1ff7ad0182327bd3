package local

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
	"oakum.io/oakum/agent/test/nodetest"
)

// Debian's login scripts name a public server, which no command under test may inherit.
func init() { _ = os.Unsetenv("DEBUGINFOD_URLS") }

func mustRun(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	got := nodetest.Run(t, command)
	if got.Status != 0 {
		t.Fatalf("%v: %+v", command.Args, got)
	}
	return got.Stdout
}

func symbolizing(t *testing.T, input string, arguments ...string) *exec.Cmd {
	command := oakumCommand(t, append([]string{"symbolize"}, arguments...)...)
	command.Stdin = strings.NewReader(input)
	return command
}

func TestAStrippedProgramsLeakIsNamedLater(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile("testdata/workload.cc")
	if err != nil {
		t.Fatal(err)
	}
	before, _, _ := bytes.Cut(source, []byte("// the leaking line"))
	line := fmt.Sprintf("workload.cc:%d", bytes.Count(before, []byte("\n"))+1)

	full, directory := compile(t, "testdata/workload.cc", "-Wl,--build-id"), t.TempDir()
	stripped, heap := directory+"/shop", directory+"/heap.pb.gz"
	mustRun(t, exec.Command("strip", "-o", stripped, full))
	started := startUnderOakum(t, stripped, "leak")
	var saved string
	eventually(t, func() string {
		if saved = mustRun(t, oakumCommand(t, "leaks", started.pid, "--json")); !strings.Contains(saved, `"build_id"`) {
			return saved
		}
		return ""
	})
	mustRun(t, oakumCommand(t, "profile", started.pid, "-o", heap))
	_ = started.Process.Kill()
	if strings.Contains(saved, "workload.cc") {
		t.Fatalf("the program was not stripped: %s", saved)
	}

	t.Run("in a report, however it was saved", func(t *testing.T) {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(saved)
		for _, input := range []string{saved, "\ufeff\r\n" + saved + "\r\n", wide} {
			if got := mustRun(t, symbolizing(t, input, "--debug-dir", filepath.Dir(full))); !strings.Contains(got, line+"  (inlined)") {
				t.Errorf("got %s", got)
			}
		}
	})
	t.Run("as JSON that keeps unknown fields", func(t *testing.T) {
		input := strings.Replace(saved, `"sites":[{`, `"later":18446744073709551615,"sites":[{"newer":[1],`, 1)
		got := mustRun(t, symbolizing(t, input, "--debug-file", full, "--json"))
		for _, want := range []string{`"later":18446744073709551615`, `"newer":[1]`, `"function":"shop::NewOrder()"`} {
			if !strings.Contains(got, want) {
				t.Errorf("%s is not in %s", want, got)
			}
		}
		if again := mustRun(t, symbolizing(t, got, "--debug-file", full, "--json")); again != got {
			t.Errorf("a second pass gives %s", again)
		}
	})
	t.Run("from debuginfod", func(t *testing.T) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, full) }))
		defer server.Close()
		command := symbolizing(t, saved)
		command.Env = []string{"DEBUGINFOD_URLS=" + server.URL, "HOME=" + t.TempDir()}
		if got := mustRun(t, command); !strings.Contains(got, line) {
			t.Errorf("got %s", got)
		}
	})
	t.Run("in a profile that go tool pprof opens", func(t *testing.T) {
		worst := func() string {
			top := mustRun(t, exec.Command("go", "tool", "pprof", "-symbolize=none", "-top", "-lines", "-nodecount=1", heap))
			return top[strings.LastIndex(top, "%"):]
		}
		if got := worst(); !strings.Contains(got, "[shop]") {
			t.Errorf("before: %s", got)
		}
		mustRun(t, symbolizing(t, "", heap, "--debug-file", full, "-o", heap))
		if got := worst(); !strings.Contains(got, "shop::NewOrder") || !strings.Contains(got, line) {
			t.Errorf("after: %s", got)
		}
	})
}

func TestSymbolizeKeepsOddNamesAsText(t *testing.T) {
	t.Parallel()
	var saved strings.Builder
	frame := &agentv1.Frame{Function: "<b>\"f\"</b>\n\x1b[2J", Module: "/a\n\x1b[2J", Offset: "0x10", BuildId: "ab"}
	if err := report.WriteJSON(&saved, &agentv1.Leaks{Sites: []*agentv1.Site{{Stack: []*agentv1.Frame{frame}}}}); err != nil {
		t.Fatal(err)
	}
	got := nodetest.Run(t, symbolizing(t, saved.String(), "--debug-dir", t.TempDir()))
	if !strings.Contains(got.Stdout, `<b>"f"</b>\n\x1b[2J`) || !strings.Contains(got.Stderr, `/a\n\x1b[2J: no debug file`) {
		t.Errorf("got %+v", got)
	}
}

func TestSymbolizeSaysWhatIsWrongAndLeavesTheOutputAlone(t *testing.T) {
	t.Parallel()
	empty := t.TempDir()
	for _, c := range []struct{ input, arguments, want string }{
		{`{"sites":[]}`, "", "say where the symbols are"},
		{`{"sites":[]}`, "--debug-dir /missing", "--debug-dir"},
		{`{"sites":[]}`, "--debug-file testdata/workload.cc", "not a usable ELF file"},
		{"1 site is leaking.", "--root " + empty, "'oakum leaks --json'"},
		{`{"sites":null}`, "--root " + empty, `no "sites"`},
		{`{"sites":[null]}`, "--root " + empty, "'oakum leaks --json'"},
		{`{"live_bytes":1}`, "--root " + empty, `no "sites"`},
		{`{"sites":[{"stack":[{"module":"/a","offset":"far"}]}]}`, "--root " + empty, "frame 1 of site 1"},
		{"\x1f\x8b...", "--root " + empty, "not a usable pprof file"},
		{"", "--root " + empty + " /dev/zero", "over the limit"},
	} {
		got := nodetest.Run(t, symbolizing(t, c.input, append(strings.Fields(c.arguments), "-o", empty+"/out")...))
		if _, err := os.Stat(empty + "/out"); err == nil || got.Status != 1 || !strings.Contains(got.Stderr, c.want) {
			t.Errorf("%+v gives %+v", c, got)
		}
	}
}
