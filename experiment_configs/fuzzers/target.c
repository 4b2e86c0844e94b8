// The fuzz target: decode any bytes as a picture.
#include <stddef.h>
#include <stdint.h>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_MAX_DIMENSIONS 256  // a huge picture costs time and reaches no new code
#include "stb_image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  int width, height, channels;
  stbi_image_free(stbi_load_from_memory(data, (int)size, &width, &height, &channels, 4));
  return 0;
}
