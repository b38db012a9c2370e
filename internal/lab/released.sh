#!/usr/bin/env bash
# Puts the source of the released commit into $1/source, and builds it as $1/wgjoin. Today's code must work with it.
# It also puts the Terraform module of format 1 into $1/format-1, since today's module must take over that one's state.
set -euo pipefail

# The one place that names the release.
commit=98d97f1
format_1=15c265e

folder=${1:?usage: released.sh FOLDER}
repository=$(dirname "$(realpath "$0")")/../..

if ! full=$(git -C "$repository" rev-parse --quiet --verify "$commit^{commit}"); then
	echo "released.sh: the history lacks the released commit $commit;" \
		"in a shallow clone, run: git fetch --unshallow" >&2
	exit 1
fi
[ "$(cat "$folder/commit" 2>/dev/null)" = "$full" ] && exit 0

rm -rf "$folder/source" "$folder/format-1" "$folder/commit"
mkdir -p "$folder/source" "$folder/format-1"
git -C "$repository" archive "$format_1" packer | tar -x -C "$folder/format-1"
git -C "$repository" archive "$full" | tar -x -C "$folder/source"
CGO_ENABLED=0 go -C "$folder/source" build -trimpath -buildvcs=false \
	-ldflags "-s -w -X github.com/wgjoin/wgjoin/internal/build.Version=released-$commit" -o ../wgjoin ./cmd/wgjoin
echo "$full" >"$folder/commit"
