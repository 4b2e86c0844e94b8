// Multiplies matrices of integers.
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 128 };

int main(int argc, char **argv) {
  static unsigned a[SIDE][SIDE], product[SIDE][SIDE];
  unsigned sum = 0;
  for (int rounds = argc > 1 ? atoi(argv[1]) : 1; rounds > 0; rounds--) {
    for (int i = 0; i < SIDE; i++)
      for (int j = 0; j < SIDE; j++) a[i][j] = i * j + rounds;
    for (int i = 0; i < SIDE; i++)
      for (int k = 0; k < SIDE; k++)
        for (int j = 0; j < SIDE; j++) product[i][j] += a[i][k] * a[k][j];
  }
  for (int i = 0; i < SIDE; i++) sum += product[i][i];
  printf("%u\n", sum);
}
