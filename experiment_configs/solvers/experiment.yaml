# Compare SAT solvers, which exit with 10 or 20 and may run out of time.
# Needs: minisat picosat cadical
experiment: solvers
description: Three SAT solvers on whether so many pigeons fit into so many holes.

matrix:
  solver: [minisat, picosat, cadical]
  # With files of your own: `instance: {glob: instances/*.cnf}`, `[$solver, $instance]`, no build.
  instance:
    - {name: 8-in-8, env: {PIGEONS: 8, HOLES: 8}}
    - {name: 30-in-30, env: {PIGEONS: 30, HOLES: 30}}
    - {name: 60-in-60, env: {PIGEONS: 60, HOLES: 60}}
    - {name: 7-in-6, env: {PIGEONS: 7, HOLES: 6}}
    - {name: 8-in-7, env: {PIGEONS: 8, HOLES: 7}}
    - {name: 9-in-8, env: {PIGEONS: 9, HOLES: 8}}
    - {name: 10-in-9, env: {PIGEONS: 10, HOLES: 9}}
    - {name: 14-in-13, env: {PIGEONS: 14, HOLES: 13}}
baseline: minisat
trials: 6

# Writes each instance once: every pigeon is in some hole, and no two are in the same.
build:
  - per: [instance]
    command: |
      awk -v P="$PIGEONS" -v H="$HOLES" 'BEGIN {
        print "p cnf", P * H, P + H * P * (P - 1) / 2
        for (p = 0; p < P; p++) { for (h = 1; h <= H; h++) printf "%d ", p * H + h; print 0 }
        for (h = 1; h <= H; h++) for (p = 0; p < P; p++) for (q = 0; q < p; q++)
          print -(p * H + h), -(q * H + h), 0
      }' > "$BUILD/instance.cnf"

command: [$solver, $BUILD/instance.cnf]
success_codes: [10, 20]  # satisfiable, and unsatisfiable
# A trial that reaches a limit fails, and ranks below every solved one.
cpu_timeout: 2s  # of all its processes together
timeout: 20s     # of the clock, in case a solver hangs
runner_memory: 1GiB

packages: [minisat, picosat, cadical]
