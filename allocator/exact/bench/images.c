// stb's codecs make thumbnails: a picture is saved as PNG, loaded, scaled, and saved and loaded as
// JPEG.
#ifndef __clang_analyzer__
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>
#include <string.h>

#include "driver.h"

enum { kSide = 640, kSmallSide = 400, kChannels = 3, kBytes = kSide * kSide * kChannels };

struct File {
  unsigned char* bytes;
  int size;
};

static void append(void* context, void* bytes, int size) {
  struct File* file = context;
  unsigned char* grown = realloc(file->bytes, (size_t)file->size + size);
  if (grown == NULL) abort();
  memcpy(grown + file->size, bytes, size);
  file->bytes = grown;
  file->size += size;
}

static unsigned char* load(struct File* file) {
  int width = 0;
  int height = 0;
  unsigned char* pixels =
      stbi_load_from_memory(file->bytes, file->size, &width, &height, NULL, kChannels);
  if (pixels == NULL) abort();
  free(file->bytes);
  return pixels;
}

static uint64_t make_thumbnail(void) {
  unsigned char* picture = malloc(kBytes);
  for (int i = 0; i < kBytes; ++i)
    picture[i] = i % (kSide * kChannels) / 8 + i / 9000 + next_random() % 4;
  struct File png = {0};
  stbi_write_png_to_func(append, &png, kSide, kSide, kChannels, picture, 0);
  unsigned char* loaded = load(&png);
  stbir_resize_uint8(loaded, kSide, kSide, 0, picture, kSmallSide, kSmallSide, 0, kChannels);
  struct File jpeg = {0};
  stbi_write_jpg_to_func(append, &jpeg, kSmallSide, kSmallSide, kChannels, picture, 85);
  unsigned char* thumbnail = load(&jpeg);
  const uint64_t checksum = (uint64_t)png.size + jpeg.size + thumbnail[kSmallSide];
  free(thumbnail);
  free(loaded);
  free(picture);
  return checksum;
}

int main(int count, char** arguments) {
  uint64_t checksum = 0;
  for (int round = rounds_of(count, arguments); round > 0; --round) checksum += make_thumbnail();
  return report(checksum);
}
