// stb_truetype draws the first glyphs of a font at several sizes.
#ifndef __clang_analyzer__
#define STB_TRUETYPE_IMPLEMENTATION
#endif
#include <stddef.h>

#include "driver.h"
#include "stb/stb_truetype.h"

enum { kMostFontBytes = 2 << 20, kGlyphs = 1500 };

int main(int count, char** arguments) {
  FILE* file = fopen("/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf", "rb");
  unsigned char* bytes = malloc(kMostFontBytes);
  stbtt_fontinfo font;
  if (file == NULL || fread(bytes, 1, kMostFontBytes, file) == 0 ||
      !stbtt_InitFont(&font, bytes, 0))
    abort();
  fclose(file);
  uint64_t checksum = 0;
  for (int round = rounds_of(count, arguments); round > 0; --round) {
    for (int pixels = 12; pixels <= 96; pixels *= 2) {
      const float scale = stbtt_ScaleForPixelHeight(&font, (float)pixels);
      for (int glyph = 0; glyph < kGlyphs; ++glyph) {
        int width = 0;
        int height = 0;
        unsigned char* bitmap =
            stbtt_GetGlyphBitmap(&font, scale, scale, glyph, &width, &height, NULL, NULL);
        for (int x = 0; bitmap != NULL && x < width; ++x)
          checksum += bitmap[height / 2 * width + x];
        stbtt_FreeBitmap(bitmap, NULL);
      }
    }
  }
  free(bytes);
  return report(checksum);
}
