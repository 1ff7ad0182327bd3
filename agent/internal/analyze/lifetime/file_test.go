package lifetime

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// The sample was trained on shop("old"). Users keep their models, so it must never be written again.
const samplePath = "testdata/version1.model"

func sample(t *testing.T) (*Model, []byte) {
	t.Helper()
	model, err := Load(samplePath)
	raw, readErr := os.ReadFile(samplePath)
	if err = errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	return model, raw
}

func resealed(raw []byte) []byte {
	body := raw[:len(raw)-checksumBytes]
	return binary.LittleEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
}

func TestAVersion1ModelStaysReadableAndPredictsTheSame(t *testing.T) {
	model, raw := sample(t)
	for _, m := range shop("new") {
		if got := model.Predict(m.Site)[0]; got != m.Class {
			t.Errorf("%v: got %s", m.tokens(), got)
		}
	}
	if !bytes.Equal(model.Encode(), raw) {
		t.Error("it is not written as it was read")
	}
}

func TestABadModelGivesTheErrorForItsKind(t *testing.T) {
	_, good := sample(t)
	with := func(offset int, value uint32) []byte {
		raw := slices.Clone(good)
		binary.LittleEndian.PutUint32(raw[offset:], value)
		return raw
	}
	for name, c := range map[string]struct {
		raw  []byte
		want error
	}{
		"empty":           {nil, ErrTruncated},
		"half a header":   {good[:10], ErrTruncated},
		"a byte short":    {good[:len(good)-1], ErrTruncated},
		"endless tokens":  {with(16, math.MaxUint32), ErrTruncated},
		"a profile":       {[]byte("\x1f\x8b\x08"), ErrNotAModel},
		"newer":           {with(8, 2), ErrNewerVersion},
		"oversized":       {slices.Concat(good, make([]byte, MaxFileBytes)), ErrTooLarge},
		"a newline added": {append(slices.Clone(good), '\n'), ErrCorrupt},
		"a changed word":  {with(1000, 7), ErrCorrupt},
		"a huge layer":    {with(24, 1<<31), ErrCorrupt},
		"too many words":  {resealed(with(30, 0x0a0a0a0a)), ErrCorrupt},
		"not a number":    {resealed(with(len(good)-8, math.Float32bits(float32(math.NaN())))), ErrCorrupt},
	} {
		path := filepath.Join(t.TempDir(), "bad.model")
		if _, err := Load(write(t, path, c.raw)); !errors.Is(err, c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func write(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFIFOIsRefusedAtOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); !strings.Contains(fmt.Sprint(err), "not a regular file") {
		t.Errorf("got %v", err)
	}
}

func TestAnyDamageUnderAValidChecksumIsRefusedOrHarmless(t *testing.T) {
	_, good := sample(t)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 400 {
		raw := slices.Clone(good)
		raw[random.IntN([]int{32, len(raw)}[i%2])] = byte(random.IntN(256))
		if model, err := Decode(resealed(raw)); err == nil && model.Predict(shop("old")[0].Site)[0] > classCount {
			t.Fatal("it predicts a class that does not exist")
		}
	}
}

func TestTheLargestModelFitsAConfigMap(t *testing.T) {
	counts := map[string]int{}
	for i := range 2 * maxVocabulary {
		counts[fmt.Sprintf("%0*d", maxTokenBytes, i)]++
	}
	words := commonest(counts)
	if _, err := Decode((&Model{words, newNetwork(shape{words.size(), embeddingSize, hiddenSize})}).Encode()); err != nil {
		t.Error(err)
	}
}

func TestAFollowedFileKeepsItsLastGoodModelAndComplainsOnce(t *testing.T) {
	_, good := sample(t)
	file := ModelFile{Path: filepath.Join(t.TempDir(), "model")}
	for i, c := range []struct {
		content                []byte
		loaded, changed, fails bool
	}{{nil, false, false, true}, {}, {good, true, true, false}, {nil, true, false, false}, {good[:9], true, false, true}, {nil, true, false, false}} {
		if c.content != nil {
			write(t, file.Path, c.content)
		}
		if model, changed, err := file.Refresh(); (model != nil) != c.loaded || changed != c.changed || (err != nil) != c.fails {
			t.Errorf("step %d: got %p, %t, %v", i, model, changed, err)
		}
	}
}
