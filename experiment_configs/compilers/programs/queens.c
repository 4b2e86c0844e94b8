// Counts the ways to place queens on a board, by recursion.
#include <stdio.h>
#include <stdlib.h>

static long place(unsigned row, unsigned columns, unsigned left, unsigned right) {
  if (columns == row) return 1;
  long ways = 0;
  for (unsigned open = row & ~(columns | left | right); open; open &= open - 1) {
    unsigned queen = open & -open;
    ways += place(row, columns | queen, (left | queen) << 1, (right | queen) >> 1);
  }
  return ways;
}

int main(int argc, char **argv) {
  volatile int side = 11;  // or one round could stand for all
  long ways = 0;
  for (int rounds = argc > 1 ? atoi(argv[1]) : 1; rounds > 0; rounds--)
    ways += place((1u << side) - 1, 0, 0, 0);
  printf("%ld\n", ways);
}
