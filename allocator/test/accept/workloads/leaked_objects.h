// One thread's leaked objects, and the ways of proving that they still hold what was put in them.
#pragma once

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "check.h"
#include "ledger.h"
#include "pattern.h"
#include "read_ahead.h"
#include "shape.h"
#include "sites.h"

namespace workload {

class LeakedObjects {
 public:
  LeakedObjects(const Shape& shape, uint64_t seed)
      : shape_(shape),
        stride_(shape.object_bytes / sizeof(uint64_t)),
        random_words_(stride_ - shape.reachable),
        seed_(seed) {}

  [[nodiscard]] size_t count() const { return count_; }

  void Add(uint64_t* object) {
    if (shape_.reachable != 0) {
      object[random_words_] = reinterpret_cast<uintptr_t>(newest_);
      newest_ = object;
    }
    ledger_.Append(object);
    Fill({object, random_words_}, SeedOf(count_++));
  }

  // For Api::kRealloc, where the objects are the pieces of one buffer.
  void GrowBuffer() {
    buffer_ = LeakSiteGrowing(buffer_, (count_ + 1) * shape_.object_bytes);
    Fill(At(count_), SeedOf(count_));
    ++count_;
  }

  void Use(size_t index, Access access) { Touch(At(index), SeedOf(index), access); }

  // Checks an object and then ruins it, which only the process that does so may see.
  void CheckAndRuin(size_t index) {
    Check(Intact(At(index), SeedOf(index)), "a child sees its parent's objects");
    Fill(At(index), ~SeedOf(index));
  }

  // Checks every byte twice: by loads, and by write() to a file and read() back. The two take turns
  // at going first, so that each of them meets pages that are out of RAM.
  void Verify() {
    bool loads_first = false;
    ReadAhead read_ahead;
    ForEachBatch([&](Batch& batch) {
      for (const iovec& object : batch.objects) {
        read_ahead.Request({static_cast<uint64_t*>(object.iov_base), random_words_});
      }
      loads_first = !loads_first;
      if (loads_first) {
        VerifyByLoads(batch);
      }
      VerifyBySystemCalls(batch);
      if (!loads_first) {
        VerifyByLoads(batch);
      }
    });
  }

  void RewriteByStores(uint64_t salt) {
    seed_ = RandomWord(seed_, salt);
    for (size_t i = 0; i < count_; ++i) {
      Fill(At(i), SeedOf(i));
    }
  }

  // The kernel is the first to touch each page.
  void RewriteByRead(uint64_t salt) {
    seed_ = RandomWord(seed_, salt);
    ForEachBatch([&](Batch& batch) {
      for (size_t i = batch.begin; i < batch.end; ++i) {
        Fill(CopyOf(batch, i), SeedOf(i));
      }
      Check(pwrite(batch.file, batch.copy.data(), batch.bytes, 0) == batch.bytes,
            "the scratch file was written");
      Check(preadv(batch.file, batch.objects.data(), static_cast<int>(batch.objects.size()), 0) ==
                batch.bytes,
            "read() filled leaked objects");
    });
  }

  void AfterFork() { ledger_.Unshare(); }

 private:
  struct Batch {
    int file = memfd_create("scratch", 0);
    size_t begin = 0;
    size_t end = 0;
    ssize_t bytes = 0;
    std::vector<iovec> objects;
    std::vector<uint64_t> copy;
  };

  [[nodiscard]] uint64_t SeedOf(size_t index) const { return RandomWord(seed_, index); }

  Words At(size_t index) {
    return {buffer_ != nullptr ? buffer_ + (index * stride_) : ledger_.At(index), random_words_};
  }

  [[nodiscard]] Words CopyOf(Batch& batch, size_t index) const {
    return Words(batch.copy).subspan((index - batch.begin) * random_words_, random_words_);
  }

  template <typename Visit>
  void ForEachBatch(Visit visit) {
    constexpr size_t kBatchBytes = size_t{1} << 20U;
    const size_t limit = std::clamp<size_t>(kBatchBytes / shape_.object_bytes, 1, IOV_MAX);
    Batch batch;
    batch.copy.resize(limit * random_words_);
    for (; batch.begin < count_; batch.begin = batch.end) {
      batch.end = std::min(batch.begin + limit, count_);
      batch.objects.clear();
      for (size_t i = batch.begin; i < batch.end; ++i) {
        const Words object = At(i);
        batch.objects.push_back({object.data(), object.size_bytes()});
      }
      batch.bytes = static_cast<ssize_t>(batch.objects.size() * random_words_ * sizeof(uint64_t));
      visit(batch);
    }
    close(batch.file);
  }

  void VerifyByLoads(const Batch& batch) {
    uint64_t* previous = batch.begin == 0 ? nullptr : At(batch.begin - 1).data();
    for (size_t i = batch.begin; i < batch.end; ++i) {
      auto* object = static_cast<uint64_t*>(batch.objects[i - batch.begin].iov_base);
      Check(Intact({object, random_words_}, SeedOf(i)), "a leaked object reads back intact");
      Check(shape_.reachable == 0 || object[random_words_] == reinterpret_cast<uintptr_t>(previous),
            "a leaked object still points to the one before it");
      previous = object;
    }
  }

  void VerifyBySystemCalls(Batch& batch) {
    Check(pwritev(batch.file, batch.objects.data(), static_cast<int>(batch.objects.size()), 0) ==
              batch.bytes,
          "write() took leaked objects");
    Check(pread(batch.file, batch.copy.data(), batch.bytes, 0) == batch.bytes,
          "the scratch file was read");
    for (size_t i = batch.begin; i < batch.end; ++i) {
      Check(Intact(CopyOf(batch, i), SeedOf(i)), "a leaked object is intact after write()");
    }
  }

  Shape shape_;
  size_t stride_;
  size_t random_words_;
  uint64_t seed_;
  size_t count_ = 0;
  Ledger ledger_;
  uint64_t* newest_ = nullptr;
  uint64_t* buffer_ = nullptr;
};

}  // namespace workload
