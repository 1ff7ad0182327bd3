package agentv1

// StateUninjected is the State of a Container whose pod did not opt in.
const StateUninjected = "uninjected"

// The verdicts of a Diagnosis.
const (
	VerdictLeaking = "leaking"
	VerdictGrowing = "growing"
	VerdictSpiking = "spiking"
	VerdictTight   = "tight"
	VerdictSteady  = "steady"
	VerdictUnknown = "unknown"
)

// Verdicts lists them all, worst first.
var Verdicts = []string{VerdictLeaking, VerdictGrowing, VerdictSpiking, VerdictTight, VerdictUnknown, VerdictSteady}

// The causes of an OOMKill.
const (
	CauseLeak     = "leak"
	CauseSpike    = "spike"
	CauseLowLimit = "low_limit"
	CauseTmpfs    = "tmpfs"
	CauseNode     = "node"
	CauseUnknown  = "unknown"
)

// HeldBytes is what the kernel cannot drop to make room, so it is what a limit must cover.
func (s *MemorySplit) HeldBytes() uint64 {
	return s.GetAnonymousBytes() + s.GetTmpfsBytes() + s.GetKernelBytes()
}

// Kinds lists the kinds of memory that are known, by the names that metrics give them.
func (s *MemorySplit) Kinds() []Part {
	if s == nil {
		return nil
	}
	kinds := []Part{{"anonymous", s.AnonymousBytes}, {"page_cache", s.PageCacheBytes}, {"tmpfs", s.TmpfsBytes}}
	if s.KernelBytes != nil {
		kinds = append(kinds, Part{"kernel", *s.KernelBytes})
	}
	return kinds
}
