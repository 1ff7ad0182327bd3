#include "sites/source_lines.h"

#include "heap/metadata.h"

namespace oakum::sites {

uint64_t Name::hash() const {
  const char* next = static_cast<const char*>(data);
  size_t left = size * unit_bytes();
  uint64_t sum = left;
  for (uint64_t word = 0; left >= sizeof word; left -= sizeof word, next += sizeof word) {
    __builtin_memcpy(&word, next, sizeof word);
    sum = mix_bits(sum + word);
  }
  uint64_t rest = 0;
  while (left != 0) rest = rest << 8 | static_cast<uint8_t>(next[--left]);
  return mix_bits(sum + rest);
}

namespace source_lines {
namespace {

class EntryTable {
 public:
  Entry* find(uint64_t key) const {
    Entry* entry = buckets_[key % kBuckets];
    while (entry != nullptr && entry->key != key) entry = entry->next_in_bucket;
    return entry;
  }

  // Null when full.
  template <typename Kind>
  Kind* add(uint64_t key, size_t bytes) {
    auto* entry =
        size_ < kMostLines ? static_cast<Kind*>(heap::metadata::allocate(bytes)) : nullptr;
    if (entry == nullptr) return nullptr;
    entry->key = key;
    entry->next_in_bucket = buckets_[key % kBuckets];
    buckets_[key % kBuckets] = entry;
    ++size_;
    return entry;
  }

  void keep_only(uint32_t pass, size_t (*bytes_of)(const Entry*)) {
    for (Entry*& bucket : buckets_) {
      for (Entry** link = &bucket; *link != nullptr;) {
        Entry* entry = *link;
        if (entry->pass == pass) {
          link = &entry->next_in_bucket;
          continue;
        }
        *link = entry->next_in_bucket;
        heap::metadata::release(entry, bytes_of(entry));
        --size_;
      }
    }
  }

  size_t size() const { return size_; }

 private:
  static constexpr size_t kBuckets = 2048;

  size_t size_ = 0;
  Entry* buckets_[kBuckets] = {};
};

OAKUM_TABLE EntryTable copied_lines;
OAKUM_TABLE EntryTable copied_names;
uint32_t last_pass;

// Half of a surrogate pair comes out as bytes that the agent shows as not being text.
size_t write_utf8(const Name& name, char* text) {
  size_t bytes = 0;
  for (size_t index = 0; index < name.size; ++index) {
    const uint32_t unit = name[index];
    if (unit < 0x80 || name.encoding == Name::kUtf8) {
      text[bytes++] = static_cast<char>(unit);
      continue;
    }
    int more = unit < 0x800 ? 1 : unit < 0x10000 ? 2 : 3;
    text[bytes++] = static_cast<char>(0xff80 >> more | (unit >> 6 * more & 0x3f >> more));
    while (more-- != 0) text[bytes++] = static_cast<char>(0x80 | (unit >> 6 * more & 0x3f));
  }
  return bytes;
}

CopiedName* copy_of(const Name& name) {
  const uint64_t key = name.hash();
  if (Entry* known = copied_names.find(key)) return static_cast<CopiedName*>(known);
  OAKUM_TABLE static char text[4 * max(kMostFunctionUnits, kMostFileUnits)];  // under the lock
  const size_t bytes = write_utf8(name, text);
  auto* copy = copied_names.add<CopiedName>(key, sizeof(CopiedName) + bytes);
  if (copy == nullptr) return nullptr;
  copy->bytes = bytes;
  __builtin_memcpy(static_cast<void*>(copy + 1), text, bytes);
  return copy;
}

}  // namespace

uint64_t word_of(const SourceLine& line) {
  const uint64_t hash = mix_bits(line.function.first(kMostFunctionUnits).hash() +
                                 mix_bits(line.file.last(kMostFileUnits).hash() + line.line));
  return abi::kSourceLineBit | (line.is_own ? abi::kOwnLineBit : 0) | hash >> 2;
}

Copy* find(uint64_t word) {
  return word >= abi::kSourceLineBit ? static_cast<Copy*>(copied_lines.find(word)) : nullptr;
}

void remember(uint64_t word, const SourceLine& line) {
  if (find(word) != nullptr) return;
  CopiedName* function = copy_of(line.function.first(kMostFunctionUnits));
  CopiedName* file = copy_of(line.file.last(kMostFileUnits));
  if (function == nullptr || file == nullptr) return;
  Copy* copy = copied_lines.add<Copy>(word, sizeof(Copy));
  if (copy == nullptr) return;
  copy->line = line.line;
  copy->site_flags = line.site_flags;
  copy->runtime = line.runtime;
  copy->function = function;
  copy->file = file;
}

uint32_t begin_pass() { return ++last_pass; }

bool is_crowded() { return max(copied_lines.size(), copied_names.size()) >= kMostLines / 4 * 3; }

void mark(uint64_t word, uint32_t pass) {
  if (Copy* copy = find(word)) copy->pass = copy->function->pass = copy->file->pass = pass;
}

void forget_unmarked(uint32_t pass) {
  copied_lines.keep_only(pass, [](const Entry*) { return sizeof(Copy); });
  copied_names.keep_only(pass, [](const Entry* name) {
    return sizeof(CopiedName) + static_cast<const CopiedName*>(name)->bytes;
  });
}

}  // namespace source_lines
}  // namespace oakum::sites
