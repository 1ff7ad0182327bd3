// The stats segment: the only thing that the allocator and the agent share. Depends on nothing.
//
// A segment is a memory file: one SegmentHeader, then two slots. About once a second the allocator
// writes a whole snapshot into the older slot. A reader takes the valid slot with the higher
// sequence, so it needs no lock, and a writer that dies half-way leaves the other slot whole.
//
// After the two comes the survey slot: one snapshot of the same form, with only a kSiteLifetimes
// section, rewritten in place every few seconds. A reader that finds it torn tries again later.
//
// A reader may ask for a scan by writing a ScanRequest at kScanRequestOffset.
//
// Integers are little-endian and structs have no implicit padding. Within one version, records only
// gain fields at their end and snapshots only gain sections: a reader skips what it does not know,
// and takes fields that a shorter record lacks as zero. The Go types are generated from this file.
#pragma once

#include <stdint.h>

namespace oakum::abi {

constexpr uint64_t kSegmentMagic = 0x5453'4d55'4b41'4f7f;      // "\x7fOAKUMST"
constexpr uint64_t kControlMagic = 0x5443'4d55'4b41'4f7f;      // "\x7fOAKUMCT"
constexpr uint64_t kScanRequestMagic = 0x5152'4d55'4b41'4f7f;  // "\x7fOAKUMRQ"
constexpr uint32_t kVersion = 1;

constexpr uint32_t kScanRequestOffset = 2048;
constexpr uint32_t kFirstSlotOffset = 4096;
constexpr uint32_t kSlotBytes = 524288;
constexpr uint32_t kMaxSections = 64;
constexpr uint32_t kMaxSites = 512;
constexpr uint32_t kMaxModules = 512;
constexpr uint32_t kMaxFrames = 32;
constexpr uint32_t kMaxBuildIdBytes = 32;
constexpr uint32_t kMaxStringBytes = 98304;
constexpr uint32_t kMaxSourceLines = 1536;
constexpr uint32_t kMaxSiteLifetimes = 1536;
constexpr uint32_t kMaxPredictions = 8192;
constexpr uint32_t kLongPauseNs = 2000000;

// A frame with the first bit is no return address, but a line of a language's runtime, which a
// SourceLine names. The second says that it is in the program's own code, and not a library's.
constexpr uint64_t kSourceLineBit = 0x8000'0000'0000'0000;
constexpr uint64_t kOwnLineBit = 0x4000'0000'0000'0000;
constexpr uint64_t kSkippedLines = 0x8000'0000'0000'0001;  // stands for several in libraries

// Level n of a history gains a point about every 10^n seconds.
constexpr uint32_t kHistoryLevels = 4;
constexpr uint32_t kHistoryPoints = 20;

// With OAKUM_STATS_DIR, a segment is the file "<pid>-<start ticks>.oakum" there, and its process
// holds a POSIX write lock on it while it lives. Otherwise it is a memfd. Either way it is open in
// the descriptor table of the process's thread named kKeeperThreadName, and nowhere else.
constexpr char kSegmentSuffix[] = ".oakum";
constexpr char kSegmentMemfdName[] = "oakum-stats";
constexpr char kKeeperThreadName[] = "oakum";
// A saved snapshot is encrypted with ChaCha20 and a nonce of zero. This memfd, beside it, has the
// key.
constexpr char kSnapshotKeyMemfdName[] = "oakum-snapshot-key";
constexpr uint32_t kSnapshotKeyBytes = 32;
// Added to a named segment's path: a file with a ScanRequest, from one who may not write the
// segment.
constexpr char kScanRequestSuffix[] = ".scan";
// The name of the process that marks a snapshot. It is a child of the program, and has no segment.
constexpr char kMarkerName[] = "oakum-marker";
// Other files in OAKUM_STATS_DIR. The markers are empty, and made when the library loads.
constexpr char kControlFileName[] = "control";
constexpr char kLoadedMarkerName[] = "loaded";
constexpr char kStoodAsideMarkerName[] = "stood-aside";

// A spill file is handed over in one packet on a SOCK_SEQPACKET socket: this byte, and descriptors.
constexpr uint32_t kHandoverVersion = 1;
// This socket in OAKUM_STATS_DIR takes the file alone. The answer is a byte with an errno, or with
// 0 and the descriptor of an encrypted device over the file.
constexpr char kEncryptorSocketName[] = "encryptor";
// This variable names an abstract socket, which takes a file in clear text and a token, and does
// not answer. The file is overwritten once nobody maps the token.
constexpr char kWiperVariable[] = "OAKUM_WIPER";

enum class Mode : uint32_t {
  kUnset = 0,
  kObserve = 1,
  kTolerate = 2,
  kReclaim = 3,
};

// Whether newly leaked memory can leave RAM and, if it cannot, why.
enum class SpillState : uint32_t {
  kReady = 0,
  kObserving = 1,
  kDirectoryMissing = 2,
  kDirectoryReadOnly = 3,  // a read-only mount, or no permission to write
  kDirectoryInMemory = 4,
  kFileSystemUnsupported = 5,
  kDiskFull = 6,
  kLimitReached = 7,
  kDiskSlow = 8,
  kIoError = 9,
  kMemoryLocked = 10,    // the program called mlockall
  kNoAddressSpace = 11,  // mmap failed, or mappings are limited
  kFileSizeLimit = 12,   // RLIMIT_FSIZE
  kSandboxed = 13,       // a seccomp filter; if it forbids our threads, this snapshot is the last
  kInlineCalls = 14,     // the program's code could fork, or remap its heap, without libc
  kNoEncryption = 15,    // it is required, and the node's encryptor has given no device
  kNotRequested = 16,    // nothing that the user set allows heap contents on disk in clear text
};

// Whether memory is moved, or only watched.
enum class Shortage : uint32_t {
  kUnknown = 0,  // an allocator that does not wait for a shortage
  kRoom = 1,
  kShort = 2,  // near its target or limit, or soon to be; with neither, the machine is running out
  kAsked = 3,  // it has room, but OAKUM_STALE_AFTER is set or the mode is reclaim
};

enum class TargetSource : uint32_t {
  kNone = 0,
  kSetting = 1,  // OAKUM_MEMORY_TARGET, compared with the footprint
  kCgroup = 2,   // 80% of the cgroup's limit, compared with the whole cgroup's use
};

// Whether sparse pages can be merged and, if they cannot, why.
enum class CompactionState : uint32_t {
  kUnknown = 0,  // an older allocator
  kReady = 1,
  kOff = 2,             // observe mode, or OAKUM_COMPACT=false
  kPauseForbidden = 3,  // ptrace is not allowed, or a debugger has the process
  kPauseUnsafe = 4,     // a thread stays in a call that could not be resumed exactly
  kPauseSlow = 5,       // the threads take too long to stop
  kMemoryPinned = 6,    // pages may be locked, protected or pinned for I/O
  kOutOfMappings = 7,   // its share of vm.max_map_count is spent
  kNoBacking = 8,       // no file could be had for the merged pages
};

// Whether cold pages that were not born in the spill file can leave RAM and, if they cannot, why.
enum class AdoptionState : uint32_t {
  kUnknown = 0,  // an older allocator
  kReady = 1,
  kOff = 2,             // observe mode, OAKUM_COMPACT=false or the quarantine
  kPauseForbidden = 3,  // these four are as in CompactionState
  kPauseUnsafe = 4,
  kPauseSlow = 5,
  kOutOfMappings = 6,
  kMemoryPinned = 7,  // by asynchronous I/O, a device, or another process that writes to it
  kNoSpillFile = 8,   // spill_state says why
  kNoDiskSpace = 9,   // the disk or the spill limit is full
  kSwapping = 10,     // they go to the cgroup's swap
};

// How the last attempt at a reachability scan ended.
enum class ScanState : uint32_t {
  kUnknown = 0,  // an older allocator
  kNotYet = 1,
  kDone = 2,
  kOff = 3,             // observe mode, the kill switch, or OAKUM_SCAN=off
  kPauseForbidden = 4,  // these three are as in CompactionState
  kPauseUnsafe = 5,
  kPauseSlow = 6,
  kNoHeadroom = 7,     // the snapshot might have passed the limit or, unasked, the target
  kNoSnapshot = 8,     // no process, memory or mapping could be had for it
  kRootsHidden = 9,    // some of the program's memory could not be put in the snapshot, or read
  kMarkerFailed = 10,  // it was killed, stalled or returned nonsense
  kCannotSave = 11,    // the proof stands, but the snapshot could not be written
  kMemoryPinned = 12,  // the program uses direct or asynchronous I/O, which a snapshot could upset
};

enum class QuarantineState : uint32_t {
  kOff = 0,
  kProtecting = 1,
  kOverflowing = 2,  // marks cannot keep it within its bound, so memory is reused unchecked
};

// The bound under which 95% of a site's objects die.
enum class Lifetime : uint32_t {
  kUnknown = 0,
  kTenMilliseconds = 1,
  kHundredMilliseconds = 2,
  kOneSecond = 3,
  kTenSeconds = 4,
  kHundredSeconds = 5,
  kThousandSeconds = 6,
  kLonger = 7,
  kImmortal = 8,
};
constexpr uint32_t kLifetimeCount = 9;

enum class Runtime : uint32_t {
  kNone = 0,
  kPython = 1,
  kRuby = 2,
  kJavascript = 3,
  kJava = 4,
  kGo = 5,
};

// Whether stacks have a runtime's lines and, if they do not, why.
enum class RuntimeState : uint32_t {
  kNone = 0,
  kReading = 1,
  kUnknownVersion = 2,
  kUnknownBuild = 3,  // it lacks a symbol that its version should have
  kFreeThreaded = 4,
  kLoadedLate = 5,  // by dlopen
  kNoProfiler = 6,  // a Go program that samples no allocations
  kTooLarge = 7,    // to read within the agent's bounds
  kNoCounters = 8,  // -XX:-UsePerfData; callers of malloc have lines, but the Java heap has none
};

enum class SectionKind : uint32_t {
  kTotals = 1,           // one Totals
  kSizeClasses = 2,      // SizeClass records, smallest first
  kSites = 3,            // Site records; the largest sites if not all fit
  kModules = 4,          // Module records
  kStrings = 5,          // bytes that String fields point into
  kHistoryClock = 6,     // one HistoryClock
  kLifetimeClasses = 7,  // a LifetimeClass for each Lifetime, in order
  kSiteLifetimes = 8,    // SiteLifetime records; only in the survey slot
  kSourceLines = 9,      // SourceLine records; the innermost of each site if not all fit
  kRuntime = 10,         // one RuntimeSummary
};

// Written once, before the first snapshot.
struct SegmentHeader {
  uint64_t magic;
  uint32_t version;
  uint32_t first_slot_offset;
  uint32_t slot_bytes;
  uint32_t pid;              // in the process's own PID namespace
  uint64_t started_unix_ms;  // when the segment was made
};

// Starts a slot, and is followed by section_count Section records.
struct SnapshotHeader {
  uint32_t crc32;     // IEEE, of the snapshot's bytes after this field
  uint32_t bytes;     // of the whole snapshot, this header included
  uint64_t sequence;  // from 1; 0 in a slot that was never written
  uint32_t section_count;
  uint32_t reserved;
};

struct Section {
  SectionKind kind;
  uint32_t offset;  // from the start of the snapshot
  uint32_t record_count;
  uint32_t record_bytes;
};

// Bytes in the strings section. Not terminated, and not always UTF-8.
struct String {
  uint32_t offset;
  uint32_t bytes;
};

struct Totals {
  uint64_t taken_unix_ms;
  uint64_t uptime_ms;  // monotonic, since the segment was made; always above 0
  Mode mode;           // in force now, the control block included
  SpillState spill_state;
  uint32_t spill_errno;  // behind spill_state, or 0
  TargetSource target_source;
  String spill_directory;
  String command;  // the process's name, as in /proc/PID/comm

  uint64_t memory_target_bytes;  // 0 with no target
  uint64_t stale_after_ms;
  uint64_t spill_limit_bytes;

  // Allocated and not freed, by slot size, wherever it now is.
  uint64_t live_bytes;
  // The part of live_bytes that belongs to growing sites, and so is aged and can be spilled.
  uint64_t watched_bytes;
  // Heap bytes in RAM: live and not spilled, fragmentation and cached, but at most what the kernel
  // counts for the process. An estimate, since the program may not have touched all of them.
  uint64_t resident_bytes;
  // Free slots in resident spans that also hold live objects.
  uint64_t fragmentation_bytes;
  // Resident and wholly free: thread caches, and spans about to go back to the kernel.
  uint64_t cached_bytes;
  // Live bytes that went untouched for stale_after_ms, in RAM or not. Exact for watched bytes,
  // and estimated for the rest.
  uint64_t stale_bytes;
  // Live bytes that the kernel confirms are out of RAM. Under pressure this can exceed stale_bytes.
  uint64_t spilled_bytes;
  uint64_t spill_file_bytes;  // disk space held, which is what the limit caps
  uint64_t metadata_bytes;    // the allocator's own tables; part of anonymous_bytes

  // The sum of the four fields after it.
  uint64_t footprint_bytes;
  uint64_t anonymous_bytes;  // proportional, for the whole process, malloc or not
  uint64_t shared_bytes;     // proportional
  uint64_t page_table_bytes;
  uint64_t spill_cache_bytes;  // the spill file's pages in the page cache, mapped or not

  uint64_t cgroup_limit_bytes;  // 0 with no limit
  uint64_t cgroup_usage_bytes;  // 0 with no limit

  // Counters, from when the segment was made.
  uint64_t evicted_bytes_total;   // left RAM
  uint64_t returned_bytes_total;  // came back into RAM because the program touched them
  uint64_t rewarmed_bytes_total;  // stayed busy, so were detached from the spill file
  uint64_t released_bytes_total;  // free memory given back to the kernel
  uint64_t ageing_faults_total;   // minor faults on pages that ageing unmapped; an upper bound
  uint64_t spill_faults_total;    // major faults on spilled pages
  uint64_t fault_cost_ns_total;   // an estimate: the two counts above times their unit costs
  uint64_t samples_total;
  uint64_t dropped_samples_total;    // the site table was full, or a module was not indexed yet
  uint64_t background_cpu_ns_total;  // the allocator's own threads

  uint32_t site_count;  // all sites known, published or not
  uint32_t routed_site_count;

  // live_bytes / 1024 at the HistoryClock's times.
  uint32_t live_history_kib[kHistoryLevels][kHistoryPoints];
  // (footprint_bytes - spill_cache_bytes) / 1024 at the same times; all 0 if not known.
  uint32_t anonymous_history_kib[kHistoryLevels][kHistoryPoints];

  // cgroup_usage_bytes without the page cache; 0 with no limit, or from an older allocator.
  uint64_t cgroup_unreclaimable_bytes;

  // What merged pages would take in RAM if each had its own again, less what they take together.
  uint64_t compaction_saved_bytes;
  uint64_t compacted_bytes;      // live bytes in merged spans
  uint64_t compaction_mappings;  // held by merged spans
  uint64_t merged_pages_total;
  uint64_t split_pages_total;  // merged pages that got a copy of their own again
  uint64_t pauses_total;
  uint64_t pauses_abandoned_total;  // begun, and given up with nothing done
  uint64_t paused_ns_total;         // both kinds
  uint64_t longest_pause_ns;
  CompactionState compaction_state;
  uint32_t placed_site_count;  // sites whose objects are packed by lifetime

  // Huge pages whose class was corrected: up at a missed deadline, down when they emptied early.
  uint64_t huge_pages_promoted_total;
  uint64_t huge_pages_demoted_total;
  uint64_t huge_pages_released_total;
  // Sites whose class was predicted before it was measured, by how far off the prediction was.
  uint64_t predictions_exact_total;
  uint64_t predictions_one_off_total;
  uint64_t predictions_wrong_total;

  ScanState scan_state;
  QuarantineState quarantine_state;
  uint64_t answered_request;  // the id of the last ScanRequest that was carried out or refused
  uint64_t scans_total;       // that were completed
  uint64_t scans_skipped_total;
  uint64_t scan_cpu_ns_total;  // the markers'
  // Of the last completed scan; proved_uptime_ms is 0 if there was none.
  uint64_t proved_uptime_ms;
  uint64_t scan_pause_ns;
  uint64_t reachable_bytes;  // by slot size, like live_bytes
  uint64_t unreachable_bytes;
  uint64_t unreachable_objects;
  uint64_t reachable_stale_bytes;

  uint64_t reclaimed_bytes_total;
  uint64_t reclaimed_objects_total;

  uint64_t quarantined_bytes;  // freed and not yet reusable; no part of live_bytes
  uint64_t dangling_bytes;     // the part of them that the last mark found a pointer to
  uint64_t double_frees_total;
  uint64_t released_unchecked_bytes_total;  // left the quarantine while it overflowed

  uint64_t long_pauses_total;  // for compaction, that held the threads for kLongPauseNs or more

  Shortage shortage;
  uint32_t reserved;
  uint64_t staleness_unknown_bytes;  // old enough to be stale, at sites whose accesses are not seen

  // What all spill files on our disk may still take together. At least 1, or 0 if it is not known.
  uint64_t spill_disk_room_bytes;

  AdoptionState adoption_state;
  uint32_t reserved_too;
  uint64_t adopted_bytes;  // of the heap's addresses, in RAM or not
  uint64_t adopted_pages_total;
  // By how much the target is missed. The next two are 0 unless it is.
  uint64_t over_target_bytes;
  uint64_t in_use_bytes;  // tried, and found to be in use
  // Outside the heap, locked, shared with a relative, or kept by what adoption_state says.
  uint64_t unmovable_bytes;
};

// Both heaps' spans of one slot size. A slot_bytes of 0 stands for all large objects.
struct SizeClass {
  uint64_t slot_bytes;
  uint64_t live_bytes;
  uint64_t fragmentation_bytes;
};

struct LifetimeClass {
  uint64_t live_bytes;       // of the sites now in this class: as measured, or else as predicted
  uint64_t predicted_bytes;  // live bytes of the sites for which the agent predicted it
  uint64_t huge_page_bytes;  // of the 2 MiB pages packed for it
};

// The uptime_ms of each history point, newest first; 0 where there is no point yet.
struct HistoryClock {
  uint64_t uptime_ms[kHistoryLevels][kHistoryPoints];
};

constexpr uint32_t kSiteRouted = 1;          // its new objects go to the watched heap
constexpr uint32_t kSiteAwaitsShortage = 2;  // they will, once memory is short
constexpr uint32_t kSiteManaged = 4;         // its objects are in a runtime's own heap
// It is the sum of sites that are too small to be listed. Nearly all their bytes have its frames.
constexpr uint32_t kSiteRemainder = 8;
constexpr uint32_t kSiteLoadsCode = 256;     // it lies under an import or a require
constexpr uint32_t kSiteMayBeGarbage = 512;  // few of its objects have outlived a collection
// It is a runtime's records of its own heap.
constexpr uint32_t kSiteBookkeeping = 1024;
constexpr uint32_t kSiteGoroutines = 16;  // its objects are goroutines, which wait at its stack

struct Site {
  uint64_t id;  // stable for the life of the process
  uint32_t flags;
  uint32_t frame_count;
  // Return addresses, innermost first: subtract 1 to get the call. Every sample had all of them.
  // Source lines may follow them.
  uint64_t frames[kMaxFrames];

  uint64_t first_seen_uptime_ms;
  // An exact count of the site's watched objects, plus a sampled estimate of the rest. A site's
  // bytes are those that the program asked for, not those of the slots.
  uint64_t live_bytes;
  uint64_t live_bytes_error;  // one standard deviation of that estimate
  uint64_t live_objects;
  uint64_t allocated_bytes_total;
  uint64_t allocated_objects_total;
  uint64_t watched_bytes;
  uint64_t stale_bytes;
  uint64_t spilled_bytes;
  // Watched bytes that the program was seen to touch again, and that have not gone quiet since.
  uint64_t busy_bytes;

  // live_bytes / 1024 at the HistoryClock's times; 0 from before the site held 64 KiB.
  uint32_t history_kib[kHistoryLevels][kHistoryPoints];
  // Level-0 points that were 1/64 above the last such one, which tells a past leak from a quick
  // load. For a container that grows in steps, the time that it took to fill counts too.
  uint64_t rising_seconds_total;
  // The share of each large object's pages that the program touches, judged by those from before
  // the site was routed. In thousandths; 0 if not known.
  uint64_t touched_per_mille;

  // As of Totals::proved_uptime_ms. Exact for watched objects, and estimated for the rest.
  uint64_t unreachable_bytes;
  uint64_t reachable_stale_bytes;
  uint64_t reclaimed_bytes_total;
  uint64_t dangling_bytes;           // freed, and held in quarantine by a pointer
  uint64_t staleness_unknown_bytes;  // as in Totals
  // Touched or replaced since the site last rose, which tells a cache from a leak that has stopped.
  // An estimate.
  uint64_t reused_bytes;
};

// Any sampled site, however small. If not all fit, those that await a prediction get up to half
// of the places, and the most sampled get the rest.
struct SiteLifetime {
  uint64_t id;  // as in Site
  uint32_t frame_count;
  uint32_t slot_bytes;  // 0 for large objects
  uint64_t frames[kMaxFrames];
  Lifetime measured;   // kUnknown while the samples leave it open
  Lifetime predicted;  // kUnknown if the control block has none
  uint64_t samples;
  uint64_t allocated_objects_total;
  uint64_t live_bytes;
};

// A mapped ELF file's code. An address in [start, end) minus load_bias is the file's own address.
struct Module {
  uint64_t start;
  uint64_t end;
  uint64_t load_bias;
  String path;  // in the process's mount namespace
  uint32_t build_id_bytes;
  uint32_t reserved;
  uint8_t build_id[kMaxBuildIdBytes];
};

struct SourceLine {
  uint64_t frame;  // a hash of the rest, so it is the same in every process
  String function;
  String file;
  uint32_t line;  // 0 if it is not known
  Runtime runtime;
};

struct RuntimeSummary {
  Runtime runtime;
  RuntimeState state;
  uint32_t major_version;
  uint32_t minor_version;
  uint64_t managed_heap_bytes;  // live in its own heap, and no part of live_bytes; 0 if not known
};

constexpr uint32_t kScanAndSave = 1;  // also keep the snapshot, for marking elsewhere

// The process reads this about once a second, and acts on each id once.
struct ScanRequest {
  uint64_t magic;
  uint64_t id;  // above Totals::answered_request
  uint32_t flags;
  uint32_t reserved;
};

// The start of the control file. The agent replaces it by rename, and every process that shares the
// directory reads it about once a second. A missing or invalid file changes nothing.
struct Control {
  uint64_t magic;
  uint32_t version;
  Mode mode_ceiling;  // kObserve is the kill switch; kUnset leaves the configured mode
};

// The rest of the control file: up to kMaxPredictions of these, in rising order of site_id.
struct Prediction {
  uint64_t site_id;
  Lifetime lifetime;
  uint32_t reserved;
};

}  // namespace oakum::abi
