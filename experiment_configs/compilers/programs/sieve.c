// Counts primes with the sieve of Eratosthenes.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LIMIT = 400000 };

int main(int argc, char **argv) {
  static char composite[LIMIT];
  long primes = 0;
  for (int rounds = argc > 1 ? atoi(argv[1]) : 1; rounds > 0; rounds--) {
    memset(composite, 0, sizeof composite);
    for (long n = 2; n < LIMIT; n++)
      if (!composite[n]) {
        primes++;
        for (long multiple = n * n; multiple < LIMIT; multiple += n) composite[multiple] = 1;
      }
  }
  printf("%ld\n", primes);
}
