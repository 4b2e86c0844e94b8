# Let a trial start trials of its own: search for the lowest gzip level that is nearly the best.
experiment: nested
description: For each file, the lowest gzip level whose output is within 1% of the smallest.

matrix:
  level:
    - name: search
      command: |
        children=$(for n in 1 2 3 4 5 6 7 8 9; do measure-worker spawn level=$n; done)
        # While it waits, this trial's clock stops and its core goes to the children.
        measure-worker wait $children | python3 choose.py > result.json
  file: [/bin/bash, /bin/ls]
inputs: [choose.py]

# Children run this. They have a number for `level`, and keep their parent's other axes.
command: |
  printf '{"bytes": %d}' "$(gzip "-$level" < "$file" | wc -c)" > result.json
timeout: 1m

measure: cat result.json
metrics:
  bytes: lower
  chosen_level: lower
