#include "compaction/images.h"

#include "heap/metadata.h"
#include "os/memory.h"
#include "os/own_memory.h"
#include "spill/fork_watch.h"

namespace oakum::images {
namespace {

constexpr Millis kShortestStayInCache = 250;
constexpr uint8_t kMostEvictionDoublings = 6;

struct Files {
  os::File memory;
  uint64_t next_offset = 0;
  os::ForkWatch forks;
};

Image* first_image;
uint64_t last_serial;
Files* files;

size_t bytes_of(const Image& image) { return image.pages * os::page_bytes(); }

int descriptor_of(const Image& image) {
  return image.on_disk ? disk::image_file().number() : files->memory.number();
}

void punch_memory(uint64_t offset, size_t bytes) {
  os::call(SYS_fallocate, files->memory.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
           offset, bytes);
}

bool map_view(Image& image, int protection, int flags) {
  const long view = os::call(SYS_mmap, 0, bytes_of(image), protection, MAP_SHARED | flags,
                             descriptor_of(image), image.file_offset);
  image.view = os::failed(view) ? 0 : view;
  if (image.view != 0) os::own_memory::adopt(image.view, bytes_of(image));
  return image.view != 0;
}

// The pages are taken first, so that no write to the view can end in SIGBUS.
bool place_in_memory(Image& image) {
  image.on_disk = false;
  if (!files->memory.is_open()) {
    files->memory = os::File(os::call(SYS_memfd_create, "oakum-images", MFD_CLOEXEC));
  }
  if (os::call(SYS_fallocate, files->memory.number(), 0, image.file_offset, bytes_of(image)) == 0 &&
      map_view(image, PROT_READ | PROT_WRITE, MAP_POPULATE)) {
    return true;
  }
  punch_memory(image.file_offset, bytes_of(image));
  return false;
}

void drop_draft(Image& image) {
  if (image.draft != 0) os::own_memory::unmap(image.draft, bytes_of(image));
  image.draft = 0;
}

bool queue(Image& image, disk::Job::Kind kind) {
  if (!disk::started() || disk::queue_room() == 0) return false;
  image.ticket =
      disk::queue({kind, image.draft, image.file_offset, bytes_of(image), &image.written});
  image.has_job = true;
  disk::submit();
  return true;
}

// False while the disk thread has yet to finish with it.
bool settle_job(Image& image) {
  if (image.has_job && !disk::is_done(image.ticket)) return false;
  image.changed |= image.has_job;
  image.has_job = false;
  return true;
}

// A write to a page that was given back leaves a zeroed one in the file, so the kernel is asked.
void recount(Image& image, bool may_punch) {
  uint8_t resident[policy::ImagePlan::kMaxPages] = {};
  if (image.view != 0) os::call(SYS_mincore, image.view, bytes_of(image), resident);
  image.held_pages = image.cached_pages = 0;
  for (size_t page = 0; page < image.pages;) {
    const size_t first = page;
    bool any_resident = false;
    for (; may_punch && page < image.pages && image.readers[page] == 0; ++page) {
      any_resident |= (resident[page] & 1) != 0;
    }
    if (any_resident) {
      punch_memory(image.file_offset + first * os::page_bytes(), (page - first) * os::page_bytes());
    }
    if (page == image.pages) break;
    image.cached_pages += resident[page] & 1;
    image.held_pages += (resident[page] & 1) != 0 || image.readers[page] != 0 ? 1 : 0;
    ++page;
  }
}

bool is_read(const Image& image) {
  for (size_t page = 0; page < image.pages; ++page) {
    if (image.readers[page] != 0) return true;
  }
  return false;
}

void evict_if_due(Image& image, Millis now, Millis evict_after) {
  if (!image.written.get() || image.has_job || image.cached_pages == 0 ||
      evict_after == os::kForever) {
    return;
  }
  // The kernel keeps the pages that the program has read since, as they are mapped.
  const Millis due = image.evicted_at + (max(evict_after, kShortestStayInCache) << image.evictions);
  if (now < due || !queue(image, disk::Job::kEvictImage)) return;
  image.evicted_at = now;
  image.evictions = min<uint8_t>(image.evictions + 1, kMostEvictionDoublings);
}

// True if nothing is left of it.
bool tidy(Image& image, bool relatives_may_read) {
  const bool ours_alone = !image.inherited && !relatives_may_read;
  // Holes in a file on disk are slow to make and free no large folio, so it is given back whole.
  if (ours_alone && image.written.get() && !is_read(image)) {
    queue(image, disk::Job::kPunchImage);
    return false;
  }
  recount(image, ours_alone && !image.on_disk);
  image.changed = relatives_may_read && !image.inherited;  // so it is tried again
  if (image.users != 0 || image.changed) return false;
  if (ours_alone && !image.on_disk) punch_memory(image.file_offset, bytes_of(image));
  return true;
}

void destroy(Image* image) {
  drop_draft(*image);
  if (image->view != 0) os::own_memory::unmap(image->view, bytes_of(*image));
  heap::metadata::release(image->readers, round_up(image->pages * sizeof(uint16_t), kKiB));
  heap::metadata::destroy(image);
}

}  // namespace

void disown_all() {
  if (files != nullptr) heap::metadata::destroy(files);
  files = nullptr;
  for (Image* image = first_image; image != nullptr; image = image->next) {
    drop_draft(*image);
    if (image->evicted_at == os::kForever) finish(*image, 0);
    image->has_job = false;
    image->inherited = image->changed = true;
  }
}

Image* create(size_t pages, bool may_use_disk) {
  if (files == nullptr) files = heap::metadata::create<Files>();
  auto* image = files != nullptr ? heap::metadata::create<Image>() : nullptr;
  if (image == nullptr) return nullptr;
  // Few sizes, since freed records only serve their own.
  image->readers =
      static_cast<uint16_t*>(heap::metadata::allocate(round_up(pages * sizeof(uint16_t), kKiB)));
  if (image->readers == nullptr) {
    heap::metadata::destroy(image);
    return nullptr;
  }
  files->forks.newest_inherited(last_serial);
  image->serial = ++last_serial;
  image->pages = pages;
  image->file_offset = files->next_offset;
  if (may_use_disk && disk::status().ok() &&
      disk::file_bytes() + bytes_of(*image) <= disk::limit_bytes()) {
    image->draft = os::own_memory::map(bytes_of(*image));
  }
  image->on_disk = image->draft != 0;
  if (!image->on_disk && !place_in_memory(*image)) {
    destroy(image);
    return nullptr;
  }
  files->next_offset += bytes_of(*image);
  image->users = 1;
  image->held_pages = image->cached_pages = pages;
  image->evicted_at = os::kForever;
  image->next = first_image;
  first_image = image;
  return image;
}

void store(Image& image) {
  if (image.on_disk) {
    queue(image, disk::Job::kWriteImage);
  } else {
    os::call(SYS_mprotect, image.view, bytes_of(image), PROT_READ);
  }
}

Readiness poll(Image& image) {
  if (!settle_job(image)) return Readiness::kWaiting;
  if (image.view != 0) return Readiness::kReady;
  if (image.written.get()) {
    return map_view(image, PROT_NONE, 0) ? Readiness::kReady : Readiness::kFailed;
  }
  if (!place_in_memory(image)) return Readiness::kFailed;
  __builtin_memcpy(pointer_to(image.view), pointer_to(image.draft), bytes_of(image));
  drop_draft(image);
  store(image);
  return Readiness::kReady;
}

uintptr_t map(const Image& image, size_t first_page, size_t pages) {
  const size_t bytes = pages * os::page_bytes();
  const long mapped =
      os::call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor_of(image),
               image.file_offset + first_page * os::page_bytes());
  if (os::failed(mapped)) return 0;
  if (image.on_disk) os::advise(mapped, bytes, MADV_RANDOM);
  os::mark_as_written(mapped);
  return mapped;
}

void finish(Image& image, Millis now) {
  if (settle_job(image)) drop_draft(image);
  image.evicted_at = now;
  drop_user(image);
}

void drop_reader(Image& image, size_t page) { image.changed |= --image.readers[page] == 0; }

void drop_user(Image& image) {
  --image.users;
  image.changed = true;
}

void tidy(Millis now, Millis evict_after, bool recount) {
  uint64_t newest_inherited = ~uint64_t{0};  // not asked yet
  for (Image** link = &first_image; *link != nullptr;) {
    Image& image = **link;
    const bool is_idle = image.evicted_at != os::kForever && settle_job(image);
    if (is_idle && (image.changed || recount)) {
      if (newest_inherited == ~uint64_t{0} && !image.inherited) {
        newest_inherited = files->forks.newest_inherited(last_serial);
      }
      drop_draft(image);
      if (tidy(image, image.serial <= newest_inherited)) {
        *link = image.next;
        destroy(&image);
        continue;
      }
    }
    if (is_idle && !image.inherited) evict_if_due(image, now, evict_after);
    link = &image.next;
  }
}

Usage usage() {
  Usage sum{};
  for (const Image* image = first_image; image != nullptr; image = image->next) {
    const uint64_t cached = image->cached_pages * os::page_bytes();
    sum.held_bytes += image->held_pages * os::page_bytes();
    sum.any_in_memory |= !image->on_disk;
    if (image->on_disk) sum.evicted_bytes += image->held_pages * os::page_bytes() - cached;
    if (!image->inherited) (image->on_disk ? sum.cache_bytes : sum.memory_bytes) += cached;
  }
  return sum;
}

}  // namespace oakum::images
