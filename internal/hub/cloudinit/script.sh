#!/bin/sh
# Fetches wgjoin, checks it, and joins. Made by `wgjoin hub user-data --format script`.
set -eu
case $(uname -m) in
aarch64) arch=arm64 ;;
*) arch=amd64 ;;
esac
# shellcheck disable=SC2016 # A $ in the URL is text.
url=@URL@
file=/usr/local/bin/.wgjoin-$arch
trap 'rm -f "$file"' EXIT
try=1
until curl -fsSL --connect-timeout 10 --max-time 300 -o "$file" "$url"; do
	[ $try -lt 8 ] || { echo "wgjoin: cannot download the binary; check its URL" >&2; exit 1; }
	sleep $try
	try=$((try + 1))
done
case $(sha256sum <"$file" | cut -d' ' -f1) in
@SUMS@) ;;
*) echo "wgjoin: the download does not have the SHA-256 that was given, and is not run" >&2; exit 1 ;;
esac
chmod 0755 "$file"
mv "$file" /usr/local/bin/wgjoin
/usr/local/bin/wgjoin up --config - <<'SETTINGS'
@SETTINGS@
SETTINGS
