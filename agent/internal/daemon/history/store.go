// Package history keeps, on the node, the last report of each dead container and the past of each live
// one. It knows nothing of pods' files.
// Imports: analyze, analyze/course, api/v1, report.
package history

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/report"
)

// Values of Config.LimitBytes.
const (
	DefaultLimitBytes = 64 << 20
	LeastLimitBytes   = 1 << 20
	// Without a directory, no more than this is kept.
	memoryLimitBytes = 4 << 20
)

const (
	kindRecord, kindTrail = "record", "trail"
	fileSuffix            = ".state"
	blockBytes            = 4096
	// No one file may take more than this part of the limit.
	leastFiles = 8
)

// Config says where a Store is, and how large.
type Config struct {
	Directory  string // empty to keep records in memory only
	LimitBytes int64
	// Refused is told, once, of each file that cannot be used. The file stays as it is.
	Refused func(error)
}

// Store is safe for concurrent use.
type Store struct {
	config Config

	writing sync.Mutex // makes changes take turns; taken before mutex
	mutex   sync.Mutex // guards the maps, and is never held over I/O
	entries map[string]*entry
	refused map[string]error
}

// A heading is what the index needs of a file.
type heading struct {
	Kind    string             `json:"kind"`
	Key     agentv1.Key        `json:"key"`
	Written time.Time          `json:"written"`
	Summary *agentv1.Container `json:"summary,omitempty"` // of a record
	Origin                     // of a record
}

type entry struct {
	heading
	slot, file string
	bytes      int64
	content    []byte // in place of the file, if there is no directory
}

// A slot starts the names of the files of one kind and container. Each write has a name of its own, so
// that a file that was refused is never overwritten.
func slotOf(kind string, key agentv1.Key) string {
	sum := sha256.Sum256([]byte(key.String()))
	return fmt.Sprintf("%s-%x", kind, sum[:16])
}

func inBlocks(bytes int64) int64 { return (bytes + blockBytes - 1) / blockBytes * blockBytes }

// Open indexes what earlier agents left.
func Open(config Config) (*Store, error) {
	config.LimitBytes = cmp.Or(config.LimitBytes, DefaultLimitBytes)
	s := &Store{config: config, entries: map[string]*entry{}, refused: map[string]error{}}
	if config.Directory == "" {
		s.config.LimitBytes = min(config.LimitBytes, memoryLimitBytes)
		return s, nil
	}
	files, err := os.ReadDir(config.Directory)
	if err != nil {
		return nil, fmt.Errorf("reading the state directory: %w", err)
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), draftPrefix) {
			_ = os.Remove(s.path(file.Name()))
		} else if info, err := file.Info(); err == nil && info.Mode().IsRegular() && strings.HasSuffix(file.Name(), fileSuffix) {
			s.index(file.Name(), info.Size())
		}
	}
	s.evict()
	return s, nil
}

func (s *Store) index(file string, bytes int64) {
	found := &entry{file: file, bytes: inBlocks(bytes)}
	found.slot, _, _ = strings.Cut(file, ".")
	err := s.decodeFile(found, &found.heading, nil)
	whole := found.Kind == kindTrail || found.Kind == kindRecord && found.Summary != nil && found.Summary.Ended != nil
	if err == nil && (!whole || found.slot != slotOf(found.Kind, found.Key)) {
		err = fmt.Errorf("%w: its heading does not fit its name", ErrCorrupt)
	}
	if err != nil {
		_ = s.refuse(found, err)
		return
	}
	// An agent that was killed between writing a file and removing its forerunner leaves both.
	if other := s.entries[found.slot]; other != nil && other.Written.After(found.Written) {
		s.discard(found)
	} else {
		s.install(found)
	}
}

func (s *Store) refuse(e *entry, cause error) error {
	err := fmt.Errorf("%s in the state directory: %w", e.file, cause)
	s.mutex.Lock()
	s.refused[e.slot] = err
	if s.entries[e.slot] == e {
		delete(s.entries, e.slot)
	}
	s.mutex.Unlock()
	if s.config.Refused != nil {
		s.config.Refused(err)
	}
	return err
}

func (s *Store) read(slot string, body any) error {
	for {
		kept, refusal := s.lookUp(slot)
		if kept == nil {
			return cmp.Or(refusal, report.ErrNotFound)
		}
		err := s.decodeFile(kept, new(heading), body)
		if errors.Is(err, ErrCorrupt) || errors.Is(err, ErrNewerVersion) {
			return s.refuse(kept, err)
		}
		// A file that has gone may just have been replaced.
		if now, _ := s.lookUp(slot); !errors.Is(err, fs.ErrNotExist) || now == kept {
			return err
		}
	}
}

func (s *Store) lookUp(slot string) (kept *entry, refusal error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.entries[slot], s.refused[slot]
}

func (s *Store) write(head heading, body any) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	head.Written = time.Now()
	content, err := encode(head, body)
	if err != nil {
		return err
	}
	if int64(len(content)) > s.config.LimitBytes/leastFiles {
		return ErrTooLarge
	}
	next := &entry{heading: head, slot: slotOf(head.Kind, head.Key), bytes: inBlocks(int64(len(content)))}
	next.file = next.slot + "." + rand.Text() + fileSuffix
	if err := s.putFile(next, content); err != nil {
		return err
	}
	s.install(next)
	s.evict()
	return nil
}

func (s *Store) install(next *entry) {
	s.mutex.Lock()
	replaced := s.entries[next.slot]
	s.entries[next.slot] = next
	s.mutex.Unlock()
	if replaced != nil {
		s.discard(replaced)
	}
}

func (s *Store) evict() {
	for e := nextToEvict(s.list(), s.config.LimitBytes); e != nil; e = nextToEvict(s.list(), s.config.LimitBytes) {
		s.discard(e)
	}
}

func (s *Store) discard(e *entry) {
	s.mutex.Lock()
	if s.entries[e.slot] == e {
		delete(s.entries, e.slot)
	}
	s.mutex.Unlock()
	if e.content == nil {
		_ = os.Remove(s.path(e.file))
	}
}

func (s *Store) list() []*entry {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Collect(maps.Values(s.entries))
}

// Usage is what counts against the limits.
func (s *Store) Usage() (bytes int64, records int) {
	for _, kept := range s.list() {
		bytes += kept.bytes
		if kept.Kind == kindRecord {
			records++
		}
	}
	return bytes, records
}
