#!/usr/bin/env bash
# Tries xtimer on XXL-JOB's executors, in its own image, and against Kubernetes' API server.
# Run it as `make trials`, as root on Debian with micromamba. What it fetches is kept in a folder.
# That is .servers, or SERVERS=FOLDER. ARGS=image, chart or xxl_job picks one. It installs the packages that it lacks.
set -euo pipefail
mkdir -p "$1"
export TRIALS=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
trap 'echo "That failed. Its output is in the last file named above, if any." >&2' EXIT

XXL_JOB_VERSIONS=(2.4.2 3.2.0)
BASE=docker.io/library/python:3.12-slim

# Takes PROGRAM:PACKAGE pairs.
need() {
  local missing=()
  for each; do type -P "${each%:*}" >/dev/null || missing+=("${each#*:}"); done
  [ "${#missing[@]}" = 0 ] || { apt-get update && apt-get install -y --no-install-recommends "${missing[@]}"; }
}

once() {
  local into="$TRIALS/$1"
  [ -e "$into/fetched" ] && return
  echo "Fetching into $into, with the output in $into.txt"
  rm -rf --one-file-system "$into"
  "fetch_$2" "$into" "${@:3}" >"$into.txt" 2>&1
  touch "$into/fetched"
}

fetch_executor() {
  cp -r rig/xxl-executor "$1"
  mvn -B -q -f "$1" "-Dxxl-job.version=$2" package
}

fetch_kubernetes() {
  micromamba create -q -y -p "$1" -c conda-forge kubernetes-server=1.34 kubernetes-client etcd kubernetes-helm=4
}

fetch_base() {
  debootstrap --variant=minbase --include=python3-venv,python3-dev,python-is-python3,ca-certificates bookworm "$1"
}

# With a store of its own, so that the stand-in is never taken for the real base.
buildah() {
  BUILDAH_ISOLATION=chroot command buildah --root "$TRIALS/images" --runroot "$TRIALS/running" --storage-driver vfs "$@"
}

prepare_xxl_job() {
  need mvn:maven javac:default-jdk-headless
  for version in "${XXL_JOB_VERSIONS[@]}"; do once "executor-$version" executor "$version"; done
}

prepare_chart() {
  once kubernetes kubernetes
}

prepare_image() {
  need buildah:buildah debootstrap:debootstrap mariadbd:mariadb-server redis-server:redis-server
  prepare_chart
  once base base
  buildah rm --all >/dev/null
  buildah rmi --all --force >/dev/null
  local base
  base=$(buildah from scratch)
  buildah add -q "$base" "$TRIALS/base" /
  # The build reaches the registries as this machine does.
  buildah add -q "$base" /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
  buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
  buildah commit -q --rm "$base" "$BASE" >/dev/null
  echo "Building the image, with the output in $TRIALS/image.txt"
  buildah build --pull-never --format docker --build-arg PLUGINS=examples/xxl-job -t xtimer . >"$TRIALS/image.txt" 2>&1
  buildah inspect --type image xtimer >"$TRIALS/image.json"
  ln -sfn "$(buildah mount "$(buildah from --pull-never xtimer)")" "$TRIALS/image"
}

[ $# != 0 ] || set -- xxl_job image chart
need ip:iproute2
files=()
for trial; do
  "prepare_$trial"
  files+=("tests/trials/try_$trial.py")
done
# An executor listens on every interface, whatever its settings. Here there is only loopback.
exec unshare --net sh -ec 'ip link set lo up; exec "$@"' - .venv/bin/pytest -q "${files[@]}"
