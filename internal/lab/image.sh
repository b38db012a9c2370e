#!/usr/bin/env bash
# Makes $2/busybox.tar, the one container image of the lab, from the static busybox $1. The lab has no registry.
# The image sleeps unless it is given a command, so it also serves as k3s's pause image.
set -euo pipefail

busybox=${1:?usage: image.sh BUSYBOX FOLDER}
folder=${2:?usage: image.sh BUSYBOX FOLDER}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

install -D "$busybox" "$work/root/bin/busybox"
for program in sh sleep cat hostname nc; do
	ln -s busybox "$work/root/bin/$program"
done
tar -C "$work/root" -cf "$work/layer.tar" bin
layer=$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)

cat >"$work/config.json" <<END
{"os": "linux", "architecture": "$(go env GOHOSTARCH)", "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]},
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]}}
END
cat >"$work/manifest.json" <<END
[{"Config": "config.json", "Layers": ["layer.tar"],
  "RepoTags": ["lab.invalid/busybox:1", "docker.io/rancher/mirrored-pause:3.6"]}]
END
mkdir -p "$folder"
tar -C "$work" -cf "$folder/busybox.tar" manifest.json config.json layer.tar
