// Package web shows a usage profile as one web page, served on loopback or saved as a file. The page's
// sources are in frontend/, and `make ui` bundles them.
// Imports: abi, api/v1, report, report/usage.
package web

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"

	"oakum.io/oakum/agent/internal/report/usage"
)

var (
	//go:embed all:bundle
	bundle embed.FS
	//go:embed page.html
	layoutText string

	errNoBundle = errors.New("this oakum has no web view, since 'go install' and 'go build' cannot bundle its script; " +
		"in a clone, run 'make install', or run 'make ui' before them")
)

// Page is the web view without a profile.
type Page struct {
	layout                  *template.Template
	script, style, licences string
}

// NewPage fails if the binary was built without the bundle.
func NewPage() (*Page, error) { return newPage(bundle) }

func newPage(files fs.FS) (*Page, error) {
	page := &Page{layout: template.Must(template.New("").Parse(layoutText))}
	for name, text := range map[string]*string{"page.js": &page.script, "page.css": &page.style, "licences.txt": &page.licences} {
		data, err := fs.ReadFile(files, "bundle/"+name)
		if err != nil {
			return nil, errNoBundle
		}
		*text = string(data)
	}
	return page, nil
}

// Save writes one HTML file that holds the profile and requests nothing.
func (p *Page) Save(out io.Writer, profile *usage.Profile) error {
	data, err := encode(profile)
	if err != nil {
		return err
	}
	return p.save(out, data)
}

func (p *Page) save(out io.Writer, data []byte) error {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	if _, err := zipper.Write(data); err != nil {
		return err
	}
	if err := zipper.Close(); err != nil {
		return err
	}
	return p.write(out, originSaved, base64.StdEncoding.EncodeToString(packed.Bytes()))
}

// An origin tells the script where its profile is.
type origin string

const (
	originSaved origin = "saved" // in the page
	originFile  origin = "file"  // on the server
	originLive  origin = "live"  // on the server, which can read it anew
)

// write takes nothing from the profile but base64, so no text of a program's ever meets the HTML parser.
func (p *Page) write(out io.Writer, from origin, base64Profile string) error {
	connect := "'self'"
	if from == originSaved {
		connect = "'none'"
	}
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; img-src data:; connect-src %s; "+
		"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'", hashSource(p.script), hashSource(p.style), connect)
	return p.layout.Execute(out, map[string]any{
		"Policy": policy, "Origin": from, "Licences": p.licences,
		"Script": template.JS(p.script), "Style": template.CSS(p.style), "Profile": template.HTML(base64Profile),
	})
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
