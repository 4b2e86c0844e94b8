// Paints a picture, and encodes it as PNG and as JPEG.
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>

enum { SIDE = 256, CHANNELS = 3 };

int main(void) {
  static unsigned char pixels[SIDE][SIDE][CHANNELS];
  for (int y = 0; y < SIDE; y++)
    for (int x = 0; x < SIDE; x++)
      for (int c = 0; c < CHANNELS; c++)
        pixels[y][x][c] = (x * x + y * y * (c + 1)) / 64 + (x ^ y) % 8;
  return !(stbi_write_png("picture.png", SIDE, SIDE, CHANNELS, pixels, 0) &&
           stbi_write_jpg("picture.jpg", SIDE, SIDE, CHANNELS, pixels, 90));
}
