#!/bin/sh
# Installs one release of reins for this user, once its checksum is right.
# usage: sh install.sh [PREFIX]    The default is ~/.local. REINS_DOWNLOADS names a mirror of the release's files.
set -eu

version=@VERSION@
downloads=${REINS_DOWNLOADS:-@REPOSITORY@/releases/download/v$version}

fail() {
    echo "install.sh: $1" >&2
    exit 1
}

download() {
    curl --fail --silent --show-error --location --proto-redir =https --output "$work/$1" "$downloads/$1" ||
        fail "cannot download $downloads/$1"
}

# In a function, so that a script that was cut short on its way to `sh` does nothing.
main() {
    prefix=${1:-$HOME/.local}
    case $(uname -sm) in
        "Linux x86_64" | "Linux aarch64") name=reins-$version-$(uname -m)-linux ;;
        *) fail "reins needs Linux on x86_64 or aarch64, and this is $(uname -sm)" ;;
    esac
    mkdir -p "$prefix/bin" "$prefix/share"
    # Beside its place, so that the program arrives by a rename, and live runs keep their own.
    work=$(mktemp -d "$prefix/bin/.reins-XXXXXX")
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM

    download SHA256SUMS
    download "$name.tar.gz"
    checksum=$(cd "$work" && sha256sum "$name.tar.gz")
    grep -qxF "$checksum" "$work/SHA256SUMS" ||
        fail "$name.tar.gz does not have the checksum that SHA256SUMS gives, so nothing was installed"

    tar -C "$work" --no-same-owner -xzf "$work/$name.tar.gz"
    cp -R "$work/$name/share/." "$prefix/share"
    mv "$work/$name/bin/reins" "$prefix/bin/reins"
    echo "installed reins $version as $prefix/bin/reins"
    case :$PATH: in
        *:"$prefix/bin":*) ;;
        *) echo "add $prefix/bin to your PATH" ;;
    esac
}

main "$@"
