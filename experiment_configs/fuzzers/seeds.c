// Writes one tiny picture in each of five formats, for the fuzzers to start from.
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>

int main(void) {
  const unsigned char pixels[12] = {255, 0, 0, 0, 255, 0, 0, 0, 255, 9, 9, 9};
  const float light[12] = {1, 0, 0, 0, 1, 0, 0, 0, 1, 9, 9, 9};
  return !(stbi_write_png("seed.png", 2, 2, 3, pixels, 0) &&
           stbi_write_jpg("seed.jpg", 2, 2, 3, pixels, 50) &&
           stbi_write_bmp("seed.bmp", 2, 2, 3, pixels) &&
           stbi_write_tga("seed.tga", 2, 2, 3, pixels) &&
           stbi_write_hdr("seed.hdr", 2, 2, 3, light));
}
