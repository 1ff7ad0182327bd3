package usage

import "oakum.io/oakum/agent/internal/abi"

const (
	sumCount = 49
	// Far above any true sum, and small enough that no arithmetic on many of them overflows.
	maxSum = 1e40
	// The same for numbers that become integers.
	maxBytes = 1 << 60
)

// eachSum lists what adds up. Saved profiles keep this order, so it only grows at the end.
func eachSum(s *abi.UsageSite) (sums [sumCount]*float64) {
	list := sums[:0]
	for _, share := range [...]*abi.UsageShare{
		&s.All, &s.Live, &s.Outgrown, &s.Judged, &s.Unused, &s.ReadOnly, &s.WriteOnly, &s.Timed, &s.Early, &s.Late,
	} {
		list = append(list, &share.Chunks, &share.Bytes, &share.ByteNs)
	}
	list = append(list, &s.UsefulBytes, &s.DoubtfulBytes, &s.ActiveShares, &s.BeforeUseByteNs, &s.AfterUseByteNs,
		&s.UntouchedByteNs, &s.SharedChunks, &s.Reads, &s.Writes)
	for i := range s.FreedByLife {
		sums[len(list)+i] = &s.FreedByLife[i]
	}
	return sums
}

func addSums(total, part *abi.UsageSite) {
	total.Samples += part.Samples
	parts := eachSum(part)
	for i, sum := range eachSum(total) {
		*sum = min(*sum+sane(*parts[i]), maxSum)
	}
}

// sane turns what no writer would write, such as a NaN, into a number that does no harm.
func sane(value float64) float64 {
	if value > 0 {
		return min(value, maxSum)
	}
	return 0
}

func wholeBytes(value float64) uint64 { return uint64(min(sane(value)+0.5, maxBytes)) }

// ratio is Unknown for a whole of 0.
func ratio(part, whole float64) Figure {
	if whole <= 0 {
		return Unknown
	}
	return Figure(min(part/whole, 1))
}

func unmeasured() Measures {
	return Measures{
		Chunks: Unknown, AllocatedBytes: Unknown, StaleBytes: Unknown, UnreachableBytes: Unknown,
		Scores: Scores{Lifetime: Unknown},
	}
}

// add leaves the peak and the lifetime score, which do not add up, and all that judge derives.
func (m *Measures) add(part *Measures) {
	addSums(&m.sums, &part.sums)
	m.Chunks, m.AllocatedBytes = m.Chunks.plus(part.Chunks), m.AllocatedBytes.plus(part.AllocatedBytes)
	m.LiveBytes += part.LiveBytes
	m.StaleBytes, m.UnreachableBytes = m.StaleBytes.plus(part.StaleBytes), m.UnreachableBytes.plus(part.UnreachableBytes)
	m.Leaking = m.Leaking || part.Leaking
	m.GrowthBytesPerSecond += part.GrowthBytesPerSecond
}
