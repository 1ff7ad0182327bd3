package analyze

// LimitSource says which limit a Forecast counts down to.
type LimitSource string

// Every LimitSource.
const (
	LimitNone   LimitSource = "none"
	LimitCgroup LimitSource = "cgroup" // the kernel kills at this one
	LimitTarget LimitSource = "target" // OAKUM_MEMORY_TARGET; nothing is killed for passing it
)

// Forecast is how long memory lasts if the leaks go on as they are.
type Forecast struct {
	LimitBytes           uint64      `json:"limit_bytes"`
	LimitSource          LimitSource `json:"limit_source"`
	GrowthBytesPerSecond float64     `json:"growth_bytes_per_second"`
	// Both are nil if nothing leaks or there is no limit. The first is also nil if spilling has no cap.
	ExhaustionSeconds             *float64 `json:"exhaustion_seconds"`
	ExhaustionWithoutOakumSeconds *float64 `json:"exhaustion_without_oakum_seconds"`
}
