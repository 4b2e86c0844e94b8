# Stands in for your project: makes a repository in ./sample, whose main is slower than its v1.0.
set -euo pipefail

# Your own settings, such as signing, play no part.
export GIT_CONFIG_GLOBAL=/dev/null
git init --quiet --initial-branch=main sample
cd sample
git config user.name sample
git config user.email sample@example.invalid

cat > bench.c <<'SOURCE'
#include <stdio.h>

int main(void) {
  int primes = 1;
  for (int n = 3; n < 600000; n += 2) {
    int divisor = 3;
    while (divisor * divisor <= n && n % divisor) divisor += 2;
    primes += divisor * divisor > n;
  }
  printf("%d primes\n", primes);
}
SOURCE
git add bench.c
git commit --quiet -m "Count primes"
git tag v1.0

sed -i 's/divisor += 2/divisor++/' bench.c
git commit --quiet -am "Simplify the inner loop"
