package monitoring

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestWhatPanelsShow(t *testing.T) {
	p := startPrometheusOfFleets(t)
	t.Run("every panel reads well in every fleet", func(t *testing.T) {
		var readings []reading
		for _, board := range readDashboards(t) {
			for _, panel := range board.Panels {
				for _, fleet := range []time.Time{noFleet, youngFleet, crowdedFleet, mixedFleet} {
					readings = append(readings, p.read(t, panel, fleet, chosen))
				}
				// The real agent's test cannot fill these.
				for i, query := range panel.Targets {
					if traced.MatchString(query.Expr) && len(readings[len(readings)-1].results[i]) == 0 {
						t.Errorf("%s gives no data", query.Expr)
					}
				}
			}
		}
		displayWell(t, readings...)
	})
	t.Run("no panel has a figure without series", func(t *testing.T) {
		for _, board := range readDashboards(t) {
			for _, panel := range board.Panels {
				if p.read(t, panel, noFleet, chosen).hasSeries() {
					t.Errorf("%s makes a figure up", panel.Title)
				}
			}
		}
	})
	t.Run("known figures give known text", p.textIsAsExpected)
	t.Run("a container with two verdicts has one row", func(t *testing.T) {
		if shown := display(t, p.read(t, findPanel(t, "oakum-workload", "Verdicts"), mixedFleet, chosen))[0]; len(shown.Rows) != 4 {
			t.Errorf("four containers are shown as\n%v", shown)
		}
	})
	t.Run("a full table has whole rows", p.fullTablesAreWhole)
	t.Run("a broken panel is noticed", p.breakagesAreNoticed)
}

func (p prometheus) textIsAsExpected(t *testing.T) {
	cases := []struct {
		fleet        time.Time
		board, title string
		rows         []string
	}{
		{youngFleet, "fleet", "Containers", []string{"1"}},
		{youngFleet, "fleet", "Leaking or growing", []string{"No data"}},
		{youngFleet, "fleet", "Spiking or tight", []string{"No data"}},
		{youngFleet, "fleet", "OOM-killed today", []string{"0"}},
		{youngFleet, "fleet", "Leaked", []string{"No data"}},
		{youngFleet, "workload", "Verdicts", []string{"default | shop | leaky | app | unknown |  | 1 MiB |"}},
		{crowdedFleet, "fleet", "Leaking or growing", []string{"60"}},
		{crowdedFleet, "fleet", "Spiking or tight", []string{"0"}},

		{mixedFleet, "fleet", "Containers", []string{"5"}},
		{mixedFleet, "fleet", "Leaking or growing", []string{"2"}},
		{mixedFleet, "fleet", "Spiking or tight", []string{"2"}},
		{mixedFleet, "fleet", "OOM-killed today", []string{"2"}},
		{mixedFleet, "fleet", "Active containers", []string{"2"}},
		{mixedFleet, "fleet", "Leaking containers", []string{"2"}},
		{mixedFleet, "fleet", "Leaked", []string{"3.01 GiB"}},
		{mixedFleet, "fleet", "Kept out of RAM", []string{"2.75 GiB"}},
		{mixedFleet, "fleet", "Soonest to run out", []string{"default | shop | leaky | app | 1.50 hours | 0 s"}},
		{mixedFleet, "fleet", "OOM kills", []string{
			"default | shop | plain | app | spike | 2 mins",
			"default | shop | dead | app | spike | 10 mins",
		}},
		{mixedFleet, "fleet", "Not steady", []string{
			"default | shop | plain | app | tight | 95.0% | 243 MiB | -512 B/s",
			"default | shop | leaky | app | leaking | 75% | 384 MiB | 1 MiB/s",
			"2024 | 1e3 | 007 | app | leaking |  | 64 MiB | 2 KiB/s",
			"default | shop | dead | app | spiking |  |  |",
		}},
		{mixedFleet, "fleet", "Top sites", []string{
			"default | shop | leaky | app | grow < main | 768 KiB/s | 2 GiB | 1 GiB",
			"default | shop | leaky | app | 0x1f00 | 256 KiB/s | 1 GiB | 0 B",
		}},
		{mixedFleet, "fleet", "Died in the last day", []string{"default | shop | dead | app | OOMKilled | 10 mins"}},
		{mixedFleet, "fleet", "Fastest leaks", []string{
			"default | shop | leaky | app | 1 MiB/s | 3 GiB | 2.75 GiB | 384 MiB | 512 MiB",
			"2024 | 1e3 | 007 | app | 2 KiB/s | 10 MiB | 0 B | 64 MiB |",
		}},
		{mixedFleet, "fleet", "Soonest to fill its spill space", []string{"default | shop | leaky | app | 17.1 mins"}},
		{mixedFleet, "fleet", "Cannot spill", []string{"2024 | 1e3 | 007 | app | disk_full | 2"}},
		{mixedFleet, "fleet", "Cannot compact", []string{"2024 | 1e3 | 007 | app | pause_slow | 2"}},
		{mixedFleet, "fleet", "Cannot scan", []string{"2024 | 1e3 | 007 | app | no_headroom | 2"}},
		{mixedFleet, "fleet", "Not covered", []string{"default | shop | new | app | inactive | library_not_loaded | 1"}},
		{mixedFleet, "fleet", "Proven leaks", []string{"default | shop | leaky | app | 2 GiB | 0 B |  | 1.50 mins"}},
		{mixedFleet, "fleet", "Under quarantine", []string{"2024 | 1e3 | 007 | app | 3 | 4 KiB | 1 MiB"}},
		{mixedFleet, "fleet", "Spill cap used", []string{"default/leaky app | 75%"}},
		{mixedFleet, "fleet", "Measured fault overhead", []string{"default/leaky app | 2.50%"}},

		{mixedFleet, "workload", "Memory and limit", []string{"leaky | 384 MiB", "plain | 243 MiB", "limit | 512 MiB"}},
		{mixedFleet, "workload", "Time left", []string{"leaky: as it is | 1.50 hours", "leaky: without oakum | 0 s", "leaky: spill cap | 17.1 mins"}},
		{mixedFleet, "workload", "Fault latency", []string{"major | 250 µs"}},
		{mixedFleet, "workload", "Prediction accuracy", []string{"exact |", "within one class |"}},

		{mixedFleet, "health", "Agents up", []string{"1"}},
		{mixedFleet, "health", "Agents down", []string{"0"}},
		{mixedFleet, "health", "Webhook certificate", []string{"3 days"}},
		{mixedFleet, "health", "Traces", []string{"untimed faults | 2 c/s"}},
	}
	var readings []reading
	for _, c := range cases {
		readings = append(readings, p.read(t, findPanel(t, "oakum-"+c.board, c.title), c.fleet, chosen))
	}
	for i, shown := range display(t, readings...) {
		if want := strings.Join(cases[i].rows, "\n"); shown.String() != want {
			t.Errorf("%s shows\n%v\nand not\n%s", cases[i].title, shown, want)
		}
	}
}

func (p prometheus) fullTablesAreWhole(t *testing.T) {
	for title, blanks := range map[string]int{"Under quarantine": 0, "Not steady": 1} {
		shown := display(t, p.read(t, findPanel(t, "oakum-fleet", title), crowdedFleet, nil))[0]
		if len(shown.Rows) != 50 || slices.ContainsFunc(shown.Rows, func(row []string) bool {
			return len(slices.DeleteFunc(slices.Clone(row), func(cell string) bool { return cell != "" })) != blanks
		}) {
			t.Errorf("%s shows %d rows:\n%v", title, len(shown.Rows), shown)
		}
	}
}

func (p prometheus) breakagesAreNoticed(t *testing.T) {
	breakages := []struct{ title, pattern, replacement, fault string }{
		{"Fastest leaks", `"id": "merge"`, `"id": "noop"`, "its columns are"},
		{"Fastest leaks", `"Time": true`, `"Time": false`, `"Time"`},
		{"Fastest leaks", `"Value #B"`, `"Value #Z"`, `"Value #B"`},
		{"Fastest leaks", `"displayName": "Growth"`, `"displayName": "Rate"`, "it is sorted by"},
		{"Fastest leaks", `"value": "bytes"`, `"value": "short"`, "does not match"},
		{"Fastest leaks", `"unit": "string"`, `"unit": "bytes"`, "names were changed"},
		{"Fastest leaks", `"unit": "string"`, `$0, "noValue": "0"`, "an unknown figure"},
		{"Fastest leaks", `"unit": "string"`, `$0, "mappings": [{"type": "special", "options": {"match": "null", "result": {"text": "0"}}}]`, "an unknown figure"},
		{"Fastest leaks", `"id": "organize"`, `"id": "limit", "options": {"limitField": 1}}, {$0`, "are lost"},
		{"Fastest leaks", `fields\.pod`, `fields.name`, "links to"},
		{"Leaked", `"unit": "bytes"`, `"unit": "s"`, "does not match"},
		{"Leak growth", `"unit": "binBps"`, `"unit": "bytes"`, "does not match"},
		{"Leak growth", `"legendFormat": ".*"`, `"legendFormat": "{{container}}"`, "does not tell its line"},
	}
	var readings []reading
	for _, b := range breakages {
		panel := findPanel(t, "oakum-fleet", b.title)
		panel.whole = regexp.MustCompile(b.pattern).ReplaceAll(panel.whole, []byte(b.replacement))
		readings = append(readings, p.read(t, panel, mixedFleet, nil))
	}
	for i, shown := range display(t, readings...) {
		if err := readings[i].check(shown); err == nil || !strings.Contains(err.Error(), breakages[i].fault) {
			t.Errorf("%+v gives the fault %v:\n%v", breakages[i], err, shown)
		}
	}
}
