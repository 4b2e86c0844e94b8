// The fuzz target: decode any bytes as a picture, and make a thumbnail. Three bugs are planted.
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_MAX_DIMENSIONS 256  // a huge picture costs time and reaches no new code
// The decoder reads memory that it never wrote. With zeros there, an input does the same each time.
#define STBI_MALLOC(size) calloc(1, size)
#define STBI_REALLOC realloc
#define STBI_FREE free
#include "stb_image.h"

static volatile int result;

// The ratio of a picture that is wider than it is tall is rounded down to 0.
static void choose_shape(int width, int height) {
  int ratio = height / width;
  assert(ratio > 0);
}

// A grey picture has no label.
static void choose_label(int channels) {
  static const char *volatile labels[] = {"", NULL, "grey and alpha", "colour", "colour and alpha"};
  result = labels[channels][0];
}

// The size of a large, transparent picture does not fit in 16 bits.
static void count_bytes(int width, int height) {
  uint16_t bytes = 4 * width * height;
  assert(bytes / 4 == width * height);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  int width, height, channels;
  uint8_t *pixels = stbi_load_from_memory(data, (int)size, &width, &height, &channels, 4);
  if (pixels && width > 0 && height > 0) {
    choose_shape(width, height);
    choose_label(channels);
    if (channels == 4) count_bytes(width, height);
  }
  stbi_image_free(pixels);
  return 0;
}
