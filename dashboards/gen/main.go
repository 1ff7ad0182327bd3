// Command gen writes the Grafana dashboards into the directory that it is given. It depends on the
// Grafana Foundation SDK alone.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: gen DIRECTORY")
	}
	for _, builder := range []*boardBuilder{fleet(), workload(), health()} {
		if err := write(os.Args[1], builder); err != nil {
			log.Fatal(err)
		}
	}
}

func write(directory string, builder *boardBuilder) error {
	board, err := builder.Build()
	if err != nil {
		return fmt.Errorf("building a dashboard: %w", err)
	}
	for i, item := range board.Panels {
		if id := uint32(i + 1); item.Panel != nil {
			item.Panel.Id = &id
		} else {
			item.RowPanel.Id = id
		}
	}
	board.Panels = collapseRows(board.Panels)
	for i := range board.Links {
		board.Links[i].Placement = nil // The SDK's default hides links in a menu.
	}
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(board); err != nil {
		return fmt.Errorf("encoding %s: %w", *board.Uid, err)
	}
	return os.WriteFile(filepath.Join(directory, *board.Uid+".json"), content.Bytes(), 0o644)
}
