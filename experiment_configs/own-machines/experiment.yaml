# Compare levels of gzip on machines that you can ssh to, or on a Slurm cluster.
experiment: own-machines
description: Three levels of gzip, on a file that a build step makes.

# Put your own machines here, as ssh takes them. Each needs only sshd, bash and Python 3.11.
# `--hosts a,b` replaces this list for one run, and `--local` runs the file here.
hosts: [lab1, me@lab2]
# On a cluster, use this line in its place, and run the file on a login node.
# slurm: {partition: short, time: 30m, cores: 4}

matrix:
  level: [6, 1, 9]
# Both trials of a pair run on one core of one machine, so the machines need not be alike.
trials: auto

# It runs on one of the machines, and what it writes is sent to the others.
build: seq 300000 > "$BUILD/numbers"
command: gzip "-$level" < "$BUILD/numbers" > packed
timeout: 1m

measure: |
  printf '{"bytes": %d}' "$(wc -c < packed)"
metrics:
  wall_s: lower
  bytes: lower
