// The first byte of an input chooses what happens.
#include <assert.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IS_DIGIT(c) ((c) >= '0' && (c) <= '9')

static volatile int sink;
static int poisoned;

static void copy(const uint8_t *data, size_t size) {
  char *buffer = malloc(2);
  memcpy(buffer, data, size);
  sink = buffer[0];
  free(buffer);
}
static void print(const uint8_t *data) {
  char text[64];
  sink = snprintf(text, sizeof text, "%s", data);
}
static void check(size_t size) { assert(size == 0); }
static void add(int size) { sink = INT_MAX + size; }
static void odd(int depth);
static void even(int depth) { odd(depth + 1), sink++; }
static void odd(int depth) { even(depth + 1), sink++; }
static void at_exit(void) { _exit(3); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0) return 0;
  switch (data[0]) {
    case 'a': sink = IS_DIGIT(data[size - 1]); break;
    case 'b': sink = IS_DIGIT(data[size - 1]); break;
    case 'c': copy(data, size); break;
    case 'd': check(size); break;
    case 'e': even(0); break;
    case 'f': print(data); break;
    case 'h': for (;;) sink++;
    case 'i': add(size); break;
    case 'm': sink = *(volatile char *)malloc(3000u << 20); break;
    case 'n': fputs("\nRunning: x\nSUMMARY: AddressSanitizer: noise\n", stderr); break;
    case 'o': odd(0); break;
    case 'p': poisoned = 1; break;
    case 'q': if (poisoned) abort(); break;
    case 's': pause(); break;
    case 'x': _exit(0);
    case 'y': atexit(at_exit); break;
  }
  return 0;
}
