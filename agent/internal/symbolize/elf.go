package symbolize

import "debug/elf"

// ELF is an open file of a process, whose headers have passed this package's limits. Its sections
// have not: they may be of any size, or compressed.
type ELF struct {
	*elf.File
	object *object
}

// OpenELF opens a regular file below rootDirectory, out of which no symlink leads.
func OpenELF(rootDirectory, path string) (*ELF, error) {
	o, err := root(rootDirectory).openObject(path)
	if err != nil {
		return nil, err
	}
	return &ELF{o.File, o}, nil
}

// BuildID returns the file's build id in hexadecimal, or "".
func (e *ELF) BuildID() string { return e.object.buildID() }

// Close closes the file.
func (e *ELF) Close() { e.object.close() }
