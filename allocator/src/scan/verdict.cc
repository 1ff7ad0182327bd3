#include "scan/verdict.h"

namespace oakum::scan {
namespace {

// A record is one word, with its client and tag above its size, and then its own words.
constexpr size_t kWordBytes = sizeof(uint64_t);

uint64_t extend_checksum(uint64_t checksum, const uint64_t* words, size_t count) {
  for (size_t index = 0; index < count; ++index) checksum = mix_bits(checksum + 1) ^ words[index];
  return checksum;
}

}  // namespace

void VerdictWriter::send(uint16_t tag, const void* record, size_t bytes) {
  has_failed_ |= bytes > kMaxRecordBytes || bytes % kWordBytes != 0;
  if (has_failed_) return;
  if ((held_words_ + 1) * kWordBytes + bytes > sizeof buffer_) flush();
  buffer_[held_words_++] = uint64_t{client_} << 48 | uint64_t{tag} << 32 | bytes;
  __builtin_memcpy(buffer_ + held_words_, record, bytes);
  held_words_ += bytes / kWordBytes;
}

void VerdictWriter::flush() {
  const size_t bytes = held_words_ * kWordBytes;
  has_failed_ |= !file_.write_at(buffer_, bytes, sizeof(VerdictHeader) + flushed_bytes_);
  checksum_ = extend_checksum(checksum_, buffer_, held_words_);
  flushed_bytes_ += bytes;
  held_words_ = 0;
}

void VerdictWriter::finish(Ending ending) {
  flush();
  const VerdictHeader header{flushed_bytes_, checksum_, has_failed_ ? Ending::kNoMemory : ending,
                             0};
  file_.write_at(&header, sizeof header, 0);
}

VerdictHeader VerdictReader::header_of(const os::File& file) {
  VerdictHeader header{};
  file.read_at(&header, sizeof header, 0);
  return header;
}

void VerdictReader::start(const os::File& file, uint64_t bytes, uint64_t secret) {
  file_ = file;
  bytes_ = bytes;
  checksum_ = secret;
  offset_ = buffer_from_ = buffer_to_ = 0;
}

bool VerdictReader::next(Record& record) {
  if (buffer_to_ < min(bytes_, offset_ + kWordBytes + kMaxRecordBytes)) {
    const long count = file_.read_at(buffer_, min<uint64_t>(bytes_ - offset_, sizeof buffer_),
                                     sizeof(VerdictHeader) + offset_);
    buffer_from_ = offset_;
    buffer_to_ = offset_ + max(count, 0L);
  }
  if (offset_ + kWordBytes > buffer_to_) return false;
  const uint64_t* words = buffer_ + (offset_ - buffer_from_) / kWordBytes;
  record = {static_cast<uint16_t>(*words >> 48), static_cast<uint16_t>(*words >> 32),
            static_cast<uint32_t>(*words), words + 1};
  if (record.bytes > kMaxRecordBytes || record.bytes % kWordBytes != 0 ||
      offset_ + kWordBytes + record.bytes > buffer_to_) {
    return false;
  }
  checksum_ = extend_checksum(checksum_, words, 1 + record.bytes / kWordBytes);
  offset_ += kWordBytes + record.bytes;
  return true;
}

}  // namespace oakum::scan
