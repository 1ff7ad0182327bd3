// Code generated from allocator/abi/segment.h. DO NOT EDIT.

package abi

const SegmentMagic = 0x5453_4d55_4b41_4f7f     // "\x7fOAKUMST"
const ControlMagic = 0x5443_4d55_4b41_4f7f     // "\x7fOAKUMCT"
const ScanRequestMagic = 0x5152_4d55_4b41_4f7f // "\x7fOAKUMRQ"
const Version = 1

const ScanRequestOffset = 2048
const FirstSlotOffset = 4096
const SlotBytes = 524288
const MaxSections = 64
const MaxSites = 512
const MaxModules = 512
const MaxFrames = 32
const MaxBuildIDBytes = 32
const MaxStringBytes = 98304
const MaxSourceLines = 1536
const MaxSiteLifetimes = 1536
const MaxPredictions = 8192
const LongPauseNs = 2000000

// A frame with the first bit is no return address, but a line of a language's runtime, which a
// SourceLine names. The second says that it is in the program's own code, and not a library's.
const SourceLineBit = 0x8000_0000_0000_0000
const OwnLineBit = 0x4000_0000_0000_0000
const SkippedLines = 0x8000_0000_0000_0001 // stands for several in libraries

// Level n of a history gains a point about every 10^n seconds.
const HistoryLevels = 4
const HistoryPoints = 20

// With OAKUM_STATS_DIR, a segment is the file "<pid>-<start ticks>.oakum" there, and its process
// holds a POSIX write lock on it while it lives. Otherwise it is a memfd. Either way it is open in
// the descriptor table of the process's thread named kKeeperThreadName, and nowhere else.
const SegmentSuffix = ".oakum"
const SegmentMemfdName = "oakum-stats"
const KeeperThreadName = "oakum"

// A saved snapshot is encrypted with ChaCha20 and a nonce of zero. This memfd, beside it, has the
// key.
const SnapshotKeyMemfdName = "oakum-snapshot-key"
const SnapshotKeyBytes = 32

// Added to a named segment's path: a file with a ScanRequest, from one who may not write the
// segment.
const ScanRequestSuffix = ".scan"

// The name of the process that marks a snapshot. It is a child of the program, and has no segment.
const MarkerName = "oakum-marker"

// Other files in OAKUM_STATS_DIR. The markers are empty, and made when the library loads.
const ControlFileName = "control"
const LoadedMarkerName = "loaded"
const StoodAsideMarkerName = "stood-aside"

// A spill file is handed over in one packet on a SOCK_SEQPACKET socket: this byte, and descriptors.
const HandoverVersion = 1

// This socket in OAKUM_STATS_DIR takes the file alone. The answer is a byte with an errno, or with
// 0 and the descriptor of an encrypted device over the file.
const EncryptorSocketName = "encryptor"

// This variable names an abstract socket, which takes a file in clear text and a token, and does
// not answer. The file is overwritten once nobody maps the token.
const WiperVariable = "OAKUM_WIPER"

type Mode uint32

const (
	ModeUnset    Mode = 0
	ModeObserve  Mode = 1
	ModeTolerate Mode = 2
	ModeReclaim  Mode = 3
)

func (v Mode) String() string {
	switch v {
	case ModeUnset:
		return "unset"
	case ModeObserve:
		return "observe"
	case ModeTolerate:
		return "tolerate"
	case ModeReclaim:
		return "reclaim"
	}
	return "unknown"
}

// Whether newly leaked memory can leave RAM and, if it cannot, why.
type SpillState uint32

const (
	SpillStateReady                 SpillState = 0
	SpillStateObserving             SpillState = 1
	SpillStateDirectoryMissing      SpillState = 2
	SpillStateDirectoryReadOnly     SpillState = 3 // a read-only mount, or no permission to write
	SpillStateDirectoryInMemory     SpillState = 4
	SpillStateFileSystemUnsupported SpillState = 5
	SpillStateDiskFull              SpillState = 6
	SpillStateLimitReached          SpillState = 7
	SpillStateDiskSlow              SpillState = 8
	SpillStateIOError               SpillState = 9
	SpillStateMemoryLocked          SpillState = 10 // the program called mlockall
	SpillStateNoAddressSpace        SpillState = 11 // mmap failed, or mappings are limited
	SpillStateFileSizeLimit         SpillState = 12 // RLIMIT_FSIZE
	SpillStateSandboxed             SpillState = 13 // a seccomp filter; if it forbids our threads, this snapshot is the last
	SpillStateInlineCalls           SpillState = 14 // the program's code could fork, or remap its heap, without libc
	SpillStateNoEncryption          SpillState = 15 // it is required, and the node's encryptor has given no device
	SpillStateNotRequested          SpillState = 16 // nothing that the user set allows heap contents on disk in clear text
)

func (v SpillState) String() string {
	switch v {
	case SpillStateReady:
		return "ready"
	case SpillStateObserving:
		return "observing"
	case SpillStateDirectoryMissing:
		return "directory_missing"
	case SpillStateDirectoryReadOnly:
		return "directory_read_only"
	case SpillStateDirectoryInMemory:
		return "directory_in_memory"
	case SpillStateFileSystemUnsupported:
		return "file_system_unsupported"
	case SpillStateDiskFull:
		return "disk_full"
	case SpillStateLimitReached:
		return "limit_reached"
	case SpillStateDiskSlow:
		return "disk_slow"
	case SpillStateIOError:
		return "io_error"
	case SpillStateMemoryLocked:
		return "memory_locked"
	case SpillStateNoAddressSpace:
		return "no_address_space"
	case SpillStateFileSizeLimit:
		return "file_size_limit"
	case SpillStateSandboxed:
		return "sandboxed"
	case SpillStateInlineCalls:
		return "inline_calls"
	case SpillStateNoEncryption:
		return "no_encryption"
	case SpillStateNotRequested:
		return "not_requested"
	}
	return "unknown"
}

// Whether memory is moved, or only watched.
type Shortage uint32

const (
	ShortageUnknown Shortage = 0 // an allocator that does not wait for a shortage
	ShortageRoom    Shortage = 1
	ShortageShort   Shortage = 2 // near its target or limit, or soon to be; with neither, the machine is running out
	ShortageAsked   Shortage = 3 // it has room, but OAKUM_STALE_AFTER is set or the mode is reclaim
)

func (v Shortage) String() string {
	switch v {
	case ShortageUnknown:
		return "unknown"
	case ShortageRoom:
		return "room"
	case ShortageShort:
		return "short"
	case ShortageAsked:
		return "asked"
	}
	return "unknown"
}

type TargetSource uint32

const (
	TargetSourceNone    TargetSource = 0
	TargetSourceSetting TargetSource = 1 // OAKUM_MEMORY_TARGET, compared with the footprint
	TargetSourceCgroup  TargetSource = 2 // 80% of the cgroup's limit, compared with the whole cgroup's use
)

func (v TargetSource) String() string {
	switch v {
	case TargetSourceNone:
		return "none"
	case TargetSourceSetting:
		return "setting"
	case TargetSourceCgroup:
		return "cgroup"
	}
	return "unknown"
}

// Whether sparse pages can be merged and, if they cannot, why.
type CompactionState uint32

const (
	CompactionStateUnknown        CompactionState = 0 // an older allocator
	CompactionStateReady          CompactionState = 1
	CompactionStateOff            CompactionState = 2 // observe mode, or OAKUM_COMPACT=false
	CompactionStatePauseForbidden CompactionState = 3 // ptrace is not allowed, or a debugger has the process
	CompactionStatePauseUnsafe    CompactionState = 4 // a thread stays in a call that could not be resumed exactly
	CompactionStatePauseSlow      CompactionState = 5 // the threads take too long to stop
	CompactionStateMemoryPinned   CompactionState = 6 // pages may be locked, protected or pinned for I/O
	CompactionStateOutOfMappings  CompactionState = 7 // its share of vm.max_map_count is spent
	CompactionStateNoBacking      CompactionState = 8 // no file could be had for the merged pages
)

func (v CompactionState) String() string {
	switch v {
	case CompactionStateUnknown:
		return "unknown"
	case CompactionStateReady:
		return "ready"
	case CompactionStateOff:
		return "off"
	case CompactionStatePauseForbidden:
		return "pause_forbidden"
	case CompactionStatePauseUnsafe:
		return "pause_unsafe"
	case CompactionStatePauseSlow:
		return "pause_slow"
	case CompactionStateMemoryPinned:
		return "memory_pinned"
	case CompactionStateOutOfMappings:
		return "out_of_mappings"
	case CompactionStateNoBacking:
		return "no_backing"
	}
	return "unknown"
}

// Whether cold pages that were not born in the spill file can leave RAM and, if they cannot, why.
type AdoptionState uint32

const (
	AdoptionStateUnknown        AdoptionState = 0 // an older allocator
	AdoptionStateReady          AdoptionState = 1
	AdoptionStateOff            AdoptionState = 2 // observe mode, OAKUM_COMPACT=false or the quarantine
	AdoptionStatePauseForbidden AdoptionState = 3 // these four are as in CompactionState
	AdoptionStatePauseUnsafe    AdoptionState = 4
	AdoptionStatePauseSlow      AdoptionState = 5
	AdoptionStateOutOfMappings  AdoptionState = 6
	AdoptionStateMemoryPinned   AdoptionState = 7  // by asynchronous I/O, a device, or another process that writes to it
	AdoptionStateNoSpillFile    AdoptionState = 8  // spill_state says why
	AdoptionStateNoDiskSpace    AdoptionState = 9  // the disk or the spill limit is full
	AdoptionStateSwapping       AdoptionState = 10 // they go to the cgroup's swap
)

func (v AdoptionState) String() string {
	switch v {
	case AdoptionStateUnknown:
		return "unknown"
	case AdoptionStateReady:
		return "ready"
	case AdoptionStateOff:
		return "off"
	case AdoptionStatePauseForbidden:
		return "pause_forbidden"
	case AdoptionStatePauseUnsafe:
		return "pause_unsafe"
	case AdoptionStatePauseSlow:
		return "pause_slow"
	case AdoptionStateOutOfMappings:
		return "out_of_mappings"
	case AdoptionStateMemoryPinned:
		return "memory_pinned"
	case AdoptionStateNoSpillFile:
		return "no_spill_file"
	case AdoptionStateNoDiskSpace:
		return "no_disk_space"
	case AdoptionStateSwapping:
		return "swapping"
	}
	return "unknown"
}

// How the last attempt at a reachability scan ended.
type ScanState uint32

const (
	ScanStateUnknown        ScanState = 0 // an older allocator
	ScanStateNotYet         ScanState = 1
	ScanStateDone           ScanState = 2
	ScanStateOff            ScanState = 3 // observe mode, the kill switch, or OAKUM_SCAN=off
	ScanStatePauseForbidden ScanState = 4 // these three are as in CompactionState
	ScanStatePauseUnsafe    ScanState = 5
	ScanStatePauseSlow      ScanState = 6
	ScanStateNoHeadroom     ScanState = 7  // the snapshot might have passed the limit or, unasked, the target
	ScanStateNoSnapshot     ScanState = 8  // no process, memory or mapping could be had for it
	ScanStateRootsHidden    ScanState = 9  // some of the program's memory could not be put in the snapshot, or read
	ScanStateMarkerFailed   ScanState = 10 // it was killed, stalled or returned nonsense
	ScanStateCannotSave     ScanState = 11 // the proof stands, but the snapshot could not be written
	ScanStateMemoryPinned   ScanState = 12 // the program uses direct or asynchronous I/O, which a snapshot could upset
)

func (v ScanState) String() string {
	switch v {
	case ScanStateUnknown:
		return "unknown"
	case ScanStateNotYet:
		return "not_yet"
	case ScanStateDone:
		return "done"
	case ScanStateOff:
		return "off"
	case ScanStatePauseForbidden:
		return "pause_forbidden"
	case ScanStatePauseUnsafe:
		return "pause_unsafe"
	case ScanStatePauseSlow:
		return "pause_slow"
	case ScanStateNoHeadroom:
		return "no_headroom"
	case ScanStateNoSnapshot:
		return "no_snapshot"
	case ScanStateRootsHidden:
		return "roots_hidden"
	case ScanStateMarkerFailed:
		return "marker_failed"
	case ScanStateCannotSave:
		return "cannot_save"
	case ScanStateMemoryPinned:
		return "memory_pinned"
	}
	return "unknown"
}

type QuarantineState uint32

const (
	QuarantineStateOff         QuarantineState = 0
	QuarantineStateProtecting  QuarantineState = 1
	QuarantineStateOverflowing QuarantineState = 2 // marks cannot keep it within its bound, so memory is reused unchecked
)

func (v QuarantineState) String() string {
	switch v {
	case QuarantineStateOff:
		return "off"
	case QuarantineStateProtecting:
		return "protecting"
	case QuarantineStateOverflowing:
		return "overflowing"
	}
	return "unknown"
}

// The bound under which 95% of a site's objects die.
type Lifetime uint32

const (
	LifetimeUnknown             Lifetime = 0
	LifetimeTenMilliseconds     Lifetime = 1
	LifetimeHundredMilliseconds Lifetime = 2
	LifetimeOneSecond           Lifetime = 3
	LifetimeTenSeconds          Lifetime = 4
	LifetimeHundredSeconds      Lifetime = 5
	LifetimeThousandSeconds     Lifetime = 6
	LifetimeLonger              Lifetime = 7
	LifetimeImmortal            Lifetime = 8
)

func (v Lifetime) String() string {
	switch v {
	case LifetimeUnknown:
		return "unknown"
	case LifetimeTenMilliseconds:
		return "ten_milliseconds"
	case LifetimeHundredMilliseconds:
		return "hundred_milliseconds"
	case LifetimeOneSecond:
		return "one_second"
	case LifetimeTenSeconds:
		return "ten_seconds"
	case LifetimeHundredSeconds:
		return "hundred_seconds"
	case LifetimeThousandSeconds:
		return "thousand_seconds"
	case LifetimeLonger:
		return "longer"
	case LifetimeImmortal:
		return "immortal"
	}
	return "unknown"
}

const LifetimeCount = 9

type Runtime uint32

const (
	RuntimeNone       Runtime = 0
	RuntimePython     Runtime = 1
	RuntimeRuby       Runtime = 2
	RuntimeJavascript Runtime = 3
	RuntimeJava       Runtime = 4
	RuntimeGo         Runtime = 5
)

func (v Runtime) String() string {
	switch v {
	case RuntimeNone:
		return "none"
	case RuntimePython:
		return "python"
	case RuntimeRuby:
		return "ruby"
	case RuntimeJavascript:
		return "javascript"
	case RuntimeJava:
		return "java"
	case RuntimeGo:
		return "go"
	}
	return "unknown"
}

// Whether stacks have a runtime's lines and, if they do not, why.
type RuntimeState uint32

const (
	RuntimeStateNone           RuntimeState = 0
	RuntimeStateReading        RuntimeState = 1
	RuntimeStateUnknownVersion RuntimeState = 2
	RuntimeStateUnknownBuild   RuntimeState = 3 // it lacks a symbol that its version should have
	RuntimeStateFreeThreaded   RuntimeState = 4
	RuntimeStateLoadedLate     RuntimeState = 5 // by dlopen
	RuntimeStateNoProfiler     RuntimeState = 6 // a Go program that samples no allocations
	RuntimeStateTooLarge       RuntimeState = 7 // to read within the agent's bounds
	RuntimeStateNoCounters     RuntimeState = 8 // -XX:-UsePerfData; callers of malloc have lines, but the Java heap has none
)

func (v RuntimeState) String() string {
	switch v {
	case RuntimeStateNone:
		return "none"
	case RuntimeStateReading:
		return "reading"
	case RuntimeStateUnknownVersion:
		return "unknown_version"
	case RuntimeStateUnknownBuild:
		return "unknown_build"
	case RuntimeStateFreeThreaded:
		return "free_threaded"
	case RuntimeStateLoadedLate:
		return "loaded_late"
	case RuntimeStateNoProfiler:
		return "no_profiler"
	case RuntimeStateTooLarge:
		return "too_large"
	case RuntimeStateNoCounters:
		return "no_counters"
	}
	return "unknown"
}

type SectionKind uint32

const (
	SectionKindTotals          SectionKind = 1  // one Totals
	SectionKindSizeClasses     SectionKind = 2  // SizeClass records, smallest first
	SectionKindSites           SectionKind = 3  // Site records; the largest sites if not all fit
	SectionKindModules         SectionKind = 4  // Module records
	SectionKindStrings         SectionKind = 5  // bytes that String fields point into
	SectionKindHistoryClock    SectionKind = 6  // one HistoryClock
	SectionKindLifetimeClasses SectionKind = 7  // a LifetimeClass for each Lifetime, in order
	SectionKindSiteLifetimes   SectionKind = 8  // SiteLifetime records; only in the survey slot
	SectionKindSourceLines     SectionKind = 9  // SourceLine records; the innermost of each site if not all fit
	SectionKindRuntime         SectionKind = 10 // one RuntimeSummary
)

func (v SectionKind) String() string {
	switch v {
	case SectionKindTotals:
		return "totals"
	case SectionKindSizeClasses:
		return "size_classes"
	case SectionKindSites:
		return "sites"
	case SectionKindModules:
		return "modules"
	case SectionKindStrings:
		return "strings"
	case SectionKindHistoryClock:
		return "history_clock"
	case SectionKindLifetimeClasses:
		return "lifetime_classes"
	case SectionKindSiteLifetimes:
		return "site_lifetimes"
	case SectionKindSourceLines:
		return "source_lines"
	case SectionKindRuntime:
		return "runtime"
	}
	return "unknown"
}

// Written once, before the first snapshot.
type SegmentHeader struct {
	Magic           uint64
	Version         uint32
	FirstSlotOffset uint32
	SlotBytes       uint32
	PID             uint32 // in the process's own PID namespace
	StartedUnixMs   uint64 // when the segment was made
}

// Starts a slot, and is followed by section_count Section records.
type SnapshotHeader struct {
	CRC32        uint32 // IEEE, of the snapshot's bytes after this field
	Bytes        uint32 // of the whole snapshot, this header included
	Sequence     uint64 // from 1; 0 in a slot that was never written
	SectionCount uint32
	Reserved     uint32
}

type Section struct {
	Kind        SectionKind
	Offset      uint32 // from the start of the snapshot
	RecordCount uint32
	RecordBytes uint32
}

// Bytes in the strings section. Not terminated, and not always UTF-8.
type String struct {
	Offset uint32
	Bytes  uint32
}

type Totals struct {
	TakenUnixMs    uint64
	UptimeMs       uint64 // monotonic, since the segment was made; always above 0
	Mode           Mode   // in force now, the control block included
	SpillState     SpillState
	SpillErrno     uint32 // behind spill_state, or 0
	TargetSource   TargetSource
	SpillDirectory String
	Command        String // the process's name, as in /proc/PID/comm

	MemoryTargetBytes uint64 // 0 with no target
	StaleAfterMs      uint64
	SpillLimitBytes   uint64

	// Allocated and not freed, by slot size, wherever it now is.
	LiveBytes uint64
	// The part of live_bytes that belongs to growing sites, and so is aged and can be spilled.
	WatchedBytes uint64
	// Heap bytes in RAM: live and not spilled, fragmentation and cached, but at most what the kernel
	// counts for the process. An estimate, since the program may not have touched all of them.
	ResidentBytes uint64
	// Free slots in resident spans that also hold live objects.
	FragmentationBytes uint64
	// Resident and wholly free: thread caches, and spans about to go back to the kernel.
	CachedBytes uint64
	// Live bytes that went untouched for stale_after_ms, in RAM or not. Exact for watched bytes,
	// and estimated for the rest.
	StaleBytes uint64
	// Live bytes that the kernel confirms are out of RAM. Under pressure this can exceed stale_bytes.
	SpilledBytes   uint64
	SpillFileBytes uint64 // disk space held, which is what the limit caps
	MetadataBytes  uint64 // the allocator's own tables; part of anonymous_bytes

	// The sum of the four fields after it.
	FootprintBytes  uint64
	AnonymousBytes  uint64 // proportional, for the whole process, malloc or not
	SharedBytes     uint64 // proportional
	PageTableBytes  uint64
	SpillCacheBytes uint64 // the spill file's pages in the page cache, mapped or not

	CgroupLimitBytes uint64 // 0 with no limit
	CgroupUsageBytes uint64 // 0 with no limit

	// Counters, from when the segment was made.
	EvictedBytesTotal    uint64 // left RAM
	ReturnedBytesTotal   uint64 // came back into RAM because the program touched them
	RewarmedBytesTotal   uint64 // stayed busy, so were detached from the spill file
	ReleasedBytesTotal   uint64 // free memory given back to the kernel
	AgeingFaultsTotal    uint64 // minor faults on pages that ageing unmapped; an upper bound
	SpillFaultsTotal     uint64 // major faults on spilled pages
	FaultCostNsTotal     uint64 // an estimate: the two counts above times their unit costs
	SamplesTotal         uint64
	DroppedSamplesTotal  uint64 // the site table was full, or a module was not indexed yet
	BackgroundCPUNsTotal uint64 // the allocator's own threads

	SiteCount       uint32 // all sites known, published or not
	RoutedSiteCount uint32

	// live_bytes / 1024 at the HistoryClock's times.
	LiveHistoryKib [HistoryLevels][HistoryPoints]uint32
	// (footprint_bytes - spill_cache_bytes) / 1024 at the same times; all 0 if not known.
	AnonymousHistoryKib [HistoryLevels][HistoryPoints]uint32

	// cgroup_usage_bytes without the page cache; 0 with no limit, or from an older allocator.
	CgroupUnreclaimableBytes uint64

	// What merged pages would take in RAM if each had its own again, less what they take together.
	CompactionSavedBytes uint64
	CompactedBytes       uint64 // live bytes in merged spans
	CompactionMappings   uint64 // held by merged spans
	MergedPagesTotal     uint64
	SplitPagesTotal      uint64 // merged pages that got a copy of their own again
	PausesTotal          uint64
	PausesAbandonedTotal uint64 // begun, and given up with nothing done
	PausedNsTotal        uint64 // both kinds
	LongestPauseNs       uint64
	CompactionState      CompactionState
	PlacedSiteCount      uint32 // sites whose objects are packed by lifetime

	// Huge pages whose class was corrected: up at a missed deadline, down when they emptied early.
	HugePagesPromotedTotal uint64
	HugePagesDemotedTotal  uint64
	HugePagesReleasedTotal uint64
	// Sites whose class was predicted before it was measured, by how far off the prediction was.
	PredictionsExactTotal  uint64
	PredictionsOneOffTotal uint64
	PredictionsWrongTotal  uint64

	ScanState         ScanState
	QuarantineState   QuarantineState
	AnsweredRequest   uint64 // the id of the last ScanRequest that was carried out or refused
	ScansTotal        uint64 // that were completed
	ScansSkippedTotal uint64
	ScanCPUNsTotal    uint64 // the markers'
	// Of the last completed scan; proved_uptime_ms is 0 if there was none.
	ProvedUptimeMs      uint64
	ScanPauseNs         uint64
	ReachableBytes      uint64 // by slot size, like live_bytes
	UnreachableBytes    uint64
	UnreachableObjects  uint64
	ReachableStaleBytes uint64

	ReclaimedBytesTotal   uint64
	ReclaimedObjectsTotal uint64

	QuarantinedBytes            uint64 // freed and not yet reusable; no part of live_bytes
	DanglingBytes               uint64 // the part of them that the last mark found a pointer to
	DoubleFreesTotal            uint64
	ReleasedUncheckedBytesTotal uint64 // left the quarantine while it overflowed

	LongPausesTotal uint64 // for compaction, that held the threads for kLongPauseNs or more

	Shortage              Shortage
	Reserved              uint32
	StalenessUnknownBytes uint64 // old enough to be stale, at sites whose accesses are not seen

	// What all spill files on our disk may still take together. At least 1, or 0 if it is not known.
	SpillDiskRoomBytes uint64

	AdoptionState     AdoptionState
	ReservedToo       uint32
	AdoptedBytes      uint64 // of the heap's addresses, in RAM or not
	AdoptedPagesTotal uint64
	// By how much the target is missed. The next two are 0 unless it is.
	OverTargetBytes uint64
	InUseBytes      uint64 // tried, and found to be in use
	// Outside the heap, locked, shared with a relative, or kept by what adoption_state says.
	UnmovableBytes uint64
}

// Both heaps' spans of one slot size. A slot_bytes of 0 stands for all large objects.
type SizeClass struct {
	SlotBytes          uint64
	LiveBytes          uint64
	FragmentationBytes uint64
}

type LifetimeClass struct {
	LiveBytes      uint64 // of the sites now in this class: as measured, or else as predicted
	PredictedBytes uint64 // live bytes of the sites for which the agent predicted it
	HugePageBytes  uint64 // of the 2 MiB pages packed for it
}

// The uptime_ms of each history point, newest first; 0 where there is no point yet.
type HistoryClock struct {
	UptimeMs [HistoryLevels][HistoryPoints]uint64
}

const SiteRouted = 1         // its new objects go to the watched heap
const SiteAwaitsShortage = 2 // they will, once memory is short
const SiteManaged = 4        // its objects are in a runtime's own heap
// It is the sum of sites that are too small to be listed. Nearly all their bytes have its frames.
const SiteRemainder = 8
const SiteLoadsCode = 256    // it lies under an import or a require
const SiteMayBeGarbage = 512 // few of its objects have outlived a collection
// It is a runtime's records of its own heap.
const SiteBookkeeping = 1024
const SiteGoroutines = 16 // its objects are goroutines, which wait at its stack

type Site struct {
	ID         uint64 // stable for the life of the process
	Flags      uint32
	FrameCount uint32
	// Return addresses, innermost first: subtract 1 to get the call. Every sample had all of them.
	// Source lines may follow them.
	Frames [MaxFrames]uint64

	FirstSeenUptimeMs uint64
	// An exact count of the site's watched objects, plus a sampled estimate of the rest. A site's
	// bytes are those that the program asked for, not those of the slots.
	LiveBytes             uint64
	LiveBytesError        uint64 // one standard deviation of that estimate
	LiveObjects           uint64
	AllocatedBytesTotal   uint64
	AllocatedObjectsTotal uint64
	WatchedBytes          uint64
	StaleBytes            uint64
	SpilledBytes          uint64
	// Watched bytes that the program was seen to touch again, and that have not gone quiet since.
	BusyBytes uint64

	// live_bytes / 1024 at the HistoryClock's times; 0 from before the site held 64 KiB.
	HistoryKib [HistoryLevels][HistoryPoints]uint32
	// Level-0 points that were 1/64 above the last such one, which tells a past leak from a quick
	// load. For a container that grows in steps, the time that it took to fill counts too.
	RisingSecondsTotal uint64
	// The share of each large object's pages that the program touches, judged by those from before
	// the site was routed. In thousandths; 0 if not known.
	TouchedPerMille uint64

	// As of Totals::proved_uptime_ms. Exact for watched objects, and estimated for the rest.
	UnreachableBytes      uint64
	ReachableStaleBytes   uint64
	ReclaimedBytesTotal   uint64
	DanglingBytes         uint64 // freed, and held in quarantine by a pointer
	StalenessUnknownBytes uint64 // as in Totals
	// Touched or replaced since the site last rose, which tells a cache from a leak that has stopped.
	// An estimate.
	ReusedBytes uint64
}

// Any sampled site, however small. If not all fit, those that await a prediction get up to half
// of the places, and the most sampled get the rest.
type SiteLifetime struct {
	ID                    uint64 // as in Site
	FrameCount            uint32
	SlotBytes             uint32 // 0 for large objects
	Frames                [MaxFrames]uint64
	Measured              Lifetime // kUnknown while the samples leave it open
	Predicted             Lifetime // kUnknown if the control block has none
	Samples               uint64
	AllocatedObjectsTotal uint64
	LiveBytes             uint64
}

// A mapped ELF file's code. An address in [start, end) minus load_bias is the file's own address.
type Module struct {
	Start        uint64
	End          uint64
	LoadBias     uint64
	Path         String // in the process's mount namespace
	BuildIDBytes uint32
	Reserved     uint32
	BuildID      [MaxBuildIDBytes]uint8
}

type SourceLine struct {
	Frame    uint64 // a hash of the rest, so it is the same in every process
	Function String
	File     String
	Line     uint32 // 0 if it is not known
	Runtime  Runtime
}

type RuntimeSummary struct {
	Runtime          Runtime
	State            RuntimeState
	MajorVersion     uint32
	MinorVersion     uint32
	ManagedHeapBytes uint64 // live in its own heap, and no part of live_bytes; 0 if not known
}

const ScanAndSave = 1 // also keep the snapshot, for marking elsewhere

// The process reads this about once a second, and acts on each id once.
type ScanRequest struct {
	Magic    uint64
	ID       uint64 // above Totals::answered_request
	Flags    uint32
	Reserved uint32
}

// The start of the control file. The agent replaces it by rename, and every process that shares the
// directory reads it about once a second. A missing or invalid file changes nothing.
type Control struct {
	Magic       uint64
	Version     uint32
	ModeCeiling Mode // kObserve is the kill switch; kUnset leaves the configured mode
}

// The rest of the control file: up to kMaxPredictions of these, in rising order of site_id.
type Prediction struct {
	SiteID   uint64
	Lifetime Lifetime
	Reserved uint32
}
