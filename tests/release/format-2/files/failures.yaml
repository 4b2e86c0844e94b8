experiment: failures
matrix:
  way: [none, status, signal, timeout, build, measure]
trials: 1
timeout: 3s
build:
  - per: [way]
    command: test "$way" != build && touch "$BUILD/made"
command: |
  case $way in status) exit 3;; signal) kill -SEGV $$;; timeout) sleep 60;; esac
measure: |
  test "$way" != measure && echo '{"cost": 1}'
