package executable_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"oakum.io/oakum/agent/internal/source/executable"
	"oakum.io/oakum/agent/test/nodetest"
)

func TestStaticProgramsAreToldFromDynamicOnes(t *testing.T) {
	for flag, static := range map[string]bool{"-pie": false, "-no-pie": false, "-static": true, "-static-pie": true} {
		content, err := os.ReadFile(nodetest.CompileService(t, flag))
		nodetest.Must(t, err)
		if header, err := executable.ReadHeader(bytes.NewReader(content)); err != nil || header.Static() != static {
			t.Errorf("%s: got %+v, %v", flag, header, err)
		}
	}
}

func TestScriptsAndEmptyFilesAreNotELF(t *testing.T) {
	for _, content := range []string{"", "#!/bin/sh\n", strings.Repeat("text ", 100)} {
		if _, err := executable.ReadHeader(strings.NewReader(content)); !errors.Is(err, executable.ErrNotELF) {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

type meteredReader struct {
	io.ReaderAt
	asked int
}

func (m *meteredReader) ReadAt(into []byte, offset int64) (int, error) {
	m.asked += len(into)
	return m.ReaderAt.ReadAt(into, offset)
}

func TestDamagedHeadersCostABoundedRead(t *testing.T) {
	whole, err := os.ReadFile(nodetest.CompileService(t))
	nodetest.Must(t, err)
	random := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		damaged := bytes.Clone(whole[:1+random.IntN(2048)])
		for range 4 {
			damaged[random.IntN(min(len(damaged), 256))] = byte(random.Uint32())
		}
		file := &meteredReader{ReaderAt: bytes.NewReader(damaged)}
		if _, _ = executable.ReadHeader(file); file.asked > 70<<10 {
			t.Fatalf("asked for %d bytes of %x", file.asked, damaged)
		}
	}
}
