package lifetime

import "os"

// ModelFile follows a model's file as it is replaced, as the kubelet does with a ConfigMap's.
type ModelFile struct {
	Path string

	model  *Model
	looked bool
	status os.FileInfo // nil if the file was missing
}

// Refresh returns the last good model, or nil. It reads the file only if that has changed, so it
// returns each error once.
func (f *ModelFile) Refresh() (model *Model, changed bool, err error) {
	status, _ := os.Stat(f.Path)
	if f.looked && sameContent(status, f.status) {
		return f.model, false, nil
	}
	f.looked, f.status = true, status
	if model, err = Load(f.Path); err == nil {
		f.model = model
	}
	return f.model, err == nil, err
}

func sameContent(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}
