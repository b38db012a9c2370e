#!/usr/bin/env bash
# Puts the source of the released commit into $1/source, and builds it as $1/wgjoin. Today's code must work with it.
set -euo pipefail

# The one place that names the release.
commit=15c265e

folder=${1:?usage: released.sh FOLDER}
repository=$(dirname "$(realpath "$0")")/../..

if ! full=$(git -C "$repository" rev-parse --quiet --verify "$commit^{commit}"); then
	echo "released.sh: the history lacks the released commit $commit;" \
		"in a shallow clone, run: git fetch --unshallow" >&2
	exit 1
fi
[ "$(cat "$folder/commit" 2>/dev/null)" = "$full" ] && exit 0

rm -rf "$folder/source" "$folder/commit"
mkdir -p "$folder/source"
git -C "$repository" archive "$full" | tar -x -C "$folder/source"
CGO_ENABLED=0 go -C "$folder/source" build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=released-$commit" \
	-o ../wgjoin ./cmd/wgjoin
echo "$full" >"$folder/commit"
