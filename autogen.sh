#!/bin/sh
# Makes ./configure in a checkout. A release tarball already has it.
set -eu
cd "$(dirname "$0")"

for need in autoreconf:autoconf automake:automake pkg-config:pkgconf; do
    if ! command -v "${need%:*}" >/dev/null; then
        echo "autogen.sh: ${need%:*} is missing; on Debian, install the package ${need#*:}" >&2
        exit 1
    fi
done
exec autoreconf --install
