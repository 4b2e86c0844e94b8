# Stands in for your project. Each call adds a day's work to ./sample, and the second day's is slow.
set -euo pipefail

# Your own settings, such as signing, play no part.
export GIT_CONFIG_GLOBAL=/dev/null
cd "$(dirname "$0")"
[ -d sample ] || git init --quiet --initial-branch=main sample
cd sample
git config user.name sample
git config user.email sample@example.invalid

if [ ! -e bench.c ]; then
  cat > bench.c <<'SOURCE'
#include <stdio.h>

int main(void) {
  long primes = 1, divisions = 0;
  for (int n = 3; n < 400000; n += 2) {
    int divisor = 3;
    while (divisor * divisor <= n && (divisions++, n % divisor)) divisor += 2;
    primes += divisor * divisor > n;
  }
  printf("{\"primes\": %ld, \"divisions\": %ld}\n", primes, divisions);
}
SOURCE
  git add bench.c
  git commit --quiet -m "Count primes"
elif grep -q 'divisor += 2' bench.c; then
  sed -i 's/divisor += 2/divisor++/' bench.c
  git commit --quiet -am "Simplify the inner loop"
fi

date >> NEWS
git add NEWS
git commit --quiet -m "Write the news"
