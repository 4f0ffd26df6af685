#!/usr/bin/env bash
# Build the image with Buildah, and run the demo and two raw datasets in it as a cluster would: offline, as an
# unknown user, with read-only input and home. Needs root, buildah, debootstrap and micromamba.
# Usage: tests/container.sh DATA_DIRECTORY, the directory that STTK_TEST_DATA names
set -euo pipefail
data=$(realpath "$1")
project=$(dirname "$(realpath "$0")")/..
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
export BUILDAH_ISOLATION=chroot
buildah=(buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run")

debootstrap --variant=minbase --include=ca-certificates bookworm "$work/base" >/dev/null
# Debian's own Python is too old.
micromamba create --yes --quiet --always-copy --override-channels --channel conda-forge \
  --prefix "$work/base/opt/python" --relocate-prefix /opt/python "python=$(cat "$project/.python-version")"
base=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$base" "$work/base" /
"${buildah[@]}" config --env PATH=/opt/python/bin:/usr/bin:/bin --env SSL_CERT_DIR=/etc/ssl/certs "$base"
"${buildah[@]}" commit --quiet --rm "$base" sttk-base
# The host's certificates let pip through a proxy. They are mounted, and so stay out of the image.
"${buildah[@]}" bud --quiet --pull-never --build-arg BASE=localhost/sttk-base \
  -v /etc/ssl/certs:/etc/ssl/certs:ro -t sttk "$project"
"${buildah[@]}" images sttk

container=$("${buildah[@]}" from --pull-never localhost/sttk)
mkdir -m 777 "$work/out"
mkdir -m 555 "$work/home"
run() {
  time unshare --net "${buildah[@]}" run --user 4321:4321 --env HOME=/home/none -v "$work/home:/home/none:ro" \
    -v "$data:/data:ro" -v "$project/tests/check_installation.py:/check_installation.py:ro" \
    -v "$work/out:/out" "$container" -- "$@"
}
"${buildah[@]}" inspect --type image --format '{{.OCIv1.Config.Entrypoint}}' sttk | grep -Fx '[sttk]'
"${buildah[@]}" inspect --type image --format '{{.OCIv1.Config.Labels}}' sttk | grep -F GPL-3.0-or-later
run grep -q greedy /usr/share/doc/sttk/NOTICE
run grep -q 'Version 3' /usr/share/doc/sttk/GPL-3
run sh -c 'grep -q "BSD 2-Clause" /opt/sttk/lib/python*/site-packages/sttk_niimath/LICENSE'
run sttk-demo /out/demo
ls "$work/out/demo/group/demo/report.html"
run python /check_installation.py /data /out/raw
if find "$work/out/raw" -name '*.nbc' | grep .; then
  echo "The participant level compiled something" >&2
  exit 1
fi
