#!/usr/bin/env bash
# The store's tests and a short fault run on MySQL 9.6 and MariaDB 11.8, which are fetched into a folder once.
# Run it as `make newer-servers`. It needs micromamba, debootstrap, and root for debootstrap and chroot.
# It also needs redis-server. The folder is .servers, or SERVERS=FOLDER, and the servers' logs stay in its `logs`.
set -euo pipefail
mkdir -p "$1"
folder=$(realpath "$1")
cd "$(dirname "$0")/.."

fetch_mysql() {
  micromamba create -q -y -p "$1" -c conda-forge mysql-server=9.6 mysql-client=9.6
}

fetch_mariadb() {
  debootstrap --variant=minbase --include=mariadb-server trixie "$1/root"
  echo "127.0.0.1 localhost" >"$1/root/etc/hosts" # mariadb-install-db looks it up
  mkdir "$1/bin"
  # The tests keep a server's files in the temporary folder. No other process sees these mounts.
  cat >"$1/bin/in-root" <<'SCRIPT'
#!/bin/sh
exec unshare --mount sh -ec '
  for shared in /dev /proc "${TMPDIR:-/tmp}"; do mount --rbind --mkdir "$shared" "$0$shared"; done
  exec chroot "$0" "$@"' "$(dirname "$0")/../root" "$(basename "$0")" "$@"
SCRIPT
  chmod +x "$1/bin/in-root"
  for program in mariadbd mariadb-install-db; do ln -s in-root "$1/bin/$program"; done
}

fetch() {
  [ -e "$folder/$1/fetched" ] && return
  echo "Fetching into $folder/$1, with the output in $folder/$1.txt"
  rm -rf --one-file-system "${folder:?}/$1"
  "fetch_$1" "$folder/$1" >"$folder/$1.txt" 2>&1
  touch "$folder/$1/fetched"
}

failures=()

try_on() {
  export XTIMER_TEST_MYSQLD="$folder/$1/bin/$2" XTIMER_TEST_DATABASE_LOGS="$folder/logs/$1"
  "$XTIMER_TEST_MYSQLD" --version
  rm -rf "$XTIMER_TEST_DATABASE_LOGS"
  mkdir -p "$XTIMER_TEST_DATABASE_LOGS"
  .venv/bin/pytest -q -n 2 --dist loadfile tests/store tests/database \
    tests/end_to_end/test_databases.py::test_each_app_fires_from_its_own_database || failures+=("$1: the tests")
  .venv/bin/python -m faults table --only worker-killed database-killed database-hung ||
    failures+=("$1: the fault run")
  # grep exits with 1 only if it could read the logs and found nothing.
  local found=0
  grep -HF '[ERROR]' "$XTIMER_TEST_DATABASE_LOGS"/*.log || found=$?
  [ "$found" = 1 ] || failures+=("$1: the server's logs")
}

fetch mysql
fetch mariadb
try_on mysql mysqld
try_on mariadb mariadbd

if [ "${#failures[@]}" != 0 ]; then
  printf 'Failed on %s\n' "${failures[@]}"
  exit 1
fi
echo "Both servers passed, and neither logged an error."
