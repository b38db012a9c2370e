#!/usr/bin/env bash
# Fails if the module's exported API has changed incompatibly since the release.
# $1 is the apidiff program, and $2 the folder that released.sh has filled.
set -euo pipefail

apidiff=$(realpath "${1:?usage: apidiff.sh APIDIFF FOLDER}")
released=${2:?usage: apidiff.sh APIDIFF FOLDER}
cd "$(dirname "$0")/../.."
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

(cd "$released/source" && "$apidiff" -m -w "$work/released" "$module")
"$apidiff" -m -w "$work/today" "$module"

# apidiff exits with 0 whatever it finds. On its standard error, it names each internal package that it leaves out.
if ! changes=$("$apidiff" -m -incompatible "$work/released" "$work/today" 2>"$work/errors"); then
	cat "$work/errors" >&2
	exit 1
fi
if [ -n "$changes" ]; then
	printf 'The exported API breaks programs that were written for the release:\n%s\n' "$changes" >&2
	exit 1
fi
echo "The exported API is compatible with the release, $(cut -c1-7 "$released/commit")."
