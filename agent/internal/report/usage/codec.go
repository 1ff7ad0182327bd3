package usage

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"

	agentv1 "oakum.io/oakum/agent/api/v1"
	"oakum.io/oakum/agent/internal/abi"
)

// Build keeps within these, and Decode refuses what does not.
const (
	maxAboutBytes  = 1 << 20
	maxTextBytes   = 4096
	maxNotes       = 32
	maxStackFrames = 256
	maxSites       = 2 * abi.MaxUsageSites
	maxFrames      = 1 << 22
)

// A codec either writes or reads, so that one function lays out each record for both. A body is About
// as JSON and then varints, in the order of the profile method. It holds what was measured; scores and
// findings are worked out again on reading. Any change to the layout needs a new savedVersion.
type codec struct {
	reading bool
	data    []byte // written so far, or still to be read
	err     error
	texts   []string       // read so far
	numbers map[string]int // of the texts written so far
}

func (p *Profile) encode() ([]byte, error) {
	c := codec{numbers: map[string]int{}}
	c.profile(p)
	return c.data, c.err
}

func decodeBody(body []byte) (*Profile, error) {
	c, p := codec{reading: true, data: body}, new(Profile)
	if c.profile(p); len(c.data) > 0 {
		c.fail(errors.New("it has bytes past its end"))
	}
	return p, c.err
}

func (c *codec) profile(p *Profile) {
	c.about(&p.About)
	c.measures(&p.Totals)
	list(c, &p.Timeline, "points", maxTimelinePoints, 3, c.point)
	list(c, &p.Frames, "frames", maxFrames, 7, c.frame)
	frame := func(index *uint32) {
		if integer(c, index, math.MaxUint32); int(*index) >= len(p.Frames) {
			c.fail(fmt.Errorf("a stack has frame %d of %d", *index, len(p.Frames)))
		}
	}
	point, chunk := c.point, c.chunk
	list(c, &p.Sites, "sites", maxSites, sumCount, func(site *Site) {
		c.measures(&site.Measures)
		list(c, &site.Stack, "frames in a stack", maxStackFrames, 1, frame)
		c.text(&site.Type)
		integer(c, &site.Lifetime, abi.LifetimeCount-1)
		list(c, &site.Timeline, "points", maxTimelinePoints, 3, point)
		list(c, &site.Examples, "chunks", maxSiteExamples, 10, chunk)
	})
	list(c, &p.Types, "types", maxSites, sumCount, func(t *Type) {
		c.text(&t.Name)
		c.measures(&t.Measures)
	})
}

func (c *codec) about(about *About) {
	var text []byte
	if !c.reading {
		text, c.err = json.Marshal(about)
	}
	if c.bytes(&text, maxAboutBytes); !c.reading || c.err != nil {
		return
	}
	if err := json.Unmarshal(text, about); err != nil {
		c.fail(err)
	} else if about.Duration < 0 || about.Duration > maxDuration {
		c.fail(fmt.Errorf("it lasts %v", about.Duration))
	}
}

func (c *codec) measures(m *Measures) {
	for _, figure := range [...]*Figure{
		&m.Chunks, &m.AllocatedBytes, &m.LiveBytes, &m.PeakBytes, &m.StaleBytes, &m.UnreachableBytes, &m.Scores.Lifetime,
	} {
		c.float((*float64)(figure), float64(Unknown))
	}
	if m.Scores.Lifetime > 1 {
		c.fail(fmt.Errorf("a score is %v", m.Scores.Lifetime))
	}
	c.flag(&m.Leaking)
	c.float(&m.GrowthBytesPerSecond, 0)
	integer(c, &m.sums.Samples, math.MaxUint64)
	for _, sum := range eachSum(&m.sums) {
		c.float(sum, 0)
	}
}

func (c *codec) frame(slot **agentv1.Frame) {
	if *slot == nil {
		*slot = new(agentv1.Frame)
	}
	f := *slot
	for _, text := range [...]*string{&f.Function, &f.File, &f.Module, &f.Offset, &f.BuildId} {
		c.text(text)
	}
	integer(c, &f.Line, math.MaxInt)
	c.flag(&f.Inlined)
}

func (c *codec) point(p *Point) {
	integer(c, &p.At, maxDuration)
	integer(c, &p.LiveBytes, math.MaxUint64)
	integer(c, &p.AllocatedBytes, math.MaxUint64)
}

func (c *codec) chunk(chunk *Chunk) {
	integer(c, &chunk.Bytes, math.MaxUint64)
	integer(c, &chunk.TouchedBytes, chunk.Bytes)
	c.float(&chunk.Weight, 0)
	for _, number := range [...]*uint32{&chunk.Flags, &chunk.Reads, &chunk.Writes} {
		integer(c, number, math.MaxUint32)
	}
	for _, at := range [...]*time.Duration{&chunk.Born, &chunk.Ended, &chunk.FirstAccess, &chunk.LastAccess} {
		integer(c, at, maxDuration)
	}
}

// fail keeps the first error. All that is read after it is zero, so every list is empty.
func (c *codec) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.data = nil
}

func (c *codec) varint(value uint64) uint64 {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, value)
		return value
	}
	value, size := binary.Uvarint(c.data)
	if size <= 0 {
		c.fail(errCutShort)
		return 0
	}
	c.data = c.data[size:]
	return value
}

var errCutShort = errors.New("it ends inside a record")

func integer[T ~int | ~int64 | ~uint32 | ~uint64](c *codec, number *T, most uint64) {
	if value := c.varint(uint64(*number)); value > most {
		c.fail(fmt.Errorf("it has %d where %d is the most", value, most))
	} else if c.reading {
		*number = T(value)
	}
}

func (c *codec) flag(flag *bool) {
	number := 0
	if *flag {
		number = 1
	}
	if integer(c, &number, 1); c.reading {
		*flag = number == 1
	}
}

// float reverses the bytes, which makes round numbers short. The value must be sane, or else other.
func (c *codec) float(number *float64, other float64) {
	value := math.Float64frombits(bits.ReverseBytes64(c.varint(bits.ReverseBytes64(math.Float64bits(min(*number, maxSum))))))
	if value != sane(value) && value != other {
		c.fail(fmt.Errorf("it has the number %v", value))
	} else if c.reading {
		*number = value
	}
}

// count refuses a number of items that the rest of the file is too short for, before any is made.
func (c *codec) count(count int, what string, most, leastBytes int) int {
	claimed := c.varint(uint64(count))
	if claimed > uint64(most) {
		c.fail(fmt.Errorf("it has %d %s, and the limit is %d", claimed, what, most))
		return 0
	}
	if c.reading && int(claimed)*leastBytes > len(c.data) {
		c.fail(errCutShort)
		return 0
	}
	return int(claimed)
}

func list[T any](c *codec, items *[]T, what string, most, leastBytes int, item func(*T)) {
	count := c.count(len(*items), what, most, leastBytes)
	if c.reading && count > 0 {
		*items = make([]T, count)
	}
	for i := 0; i < count && c.err == nil; i++ {
		item(&(*items)[i])
	}
}

func (c *codec) bytes(data *[]byte, most int) {
	if count := c.count(len(*data), "bytes in a text", most, 1); c.reading {
		*data, c.data = c.data[:count], c.data[count:]
	} else {
		c.data = append(c.data, *data...)
	}
}

// text is the number of an earlier text, from 1, or else 0 and then its bytes.
func (c *codec) text(text *string) {
	number := c.numbers[*text]
	integer(c, &number, uint64(len(c.texts)+len(c.numbers)))
	if number == 0 {
		data := []byte(*text)
		if c.bytes(&data, maxTextBytes); !c.reading {
			c.numbers[*text] = len(c.numbers) + 1
			return
		}
		c.texts = append(c.texts, string(data))
		number = len(c.texts)
	}
	if c.reading {
		*text = c.texts[number-1]
	}
}
