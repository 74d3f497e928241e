# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
as_root=()
((EUID == 0)) || as_root=(sudo)

# Installs those of the named Debian packages that are missing.
need() {
    local package missing=()
    for package; do
        dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "install what Debian calls: ${missing[*]}" >&2
        return 1
    fi
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=600 install -qq -y --no-install-recommends "${missing[@]}" >&2
}

debian_name() {
    case $1 in
        x86_64) echo amd64 ;;
        aarch64) echo arm64 ;;
        *) echo "unknown architecture $1; use x86_64 or aarch64" >&2 && return 2 ;;
    esac
}

# Builds a static reins for ARCHITECTURE with a cargo PROFILE, and prints its path.
build_static() (
    local triple=$1-unknown-linux-gnu profile=$2 toolchain=$target/toolchain-$1
    local prefix=CARGO_TARGET_${1^^}_UNKNOWN_LINUX_GNU
    if [[ $1 != "$(uname -m)" ]]; then
        need "gcc-${1/_/-}-linux-gnu" "libc6-dev-$(debian_name "$1")-cross"
        export "${prefix}_LINKER=$1-linux-gnu-gcc"
    fi
    if [[ ! -d $(rustc --print target-libdir --target "$triple") ]]; then
        # The oldest Rust that reins supports, which this then also checks.
        [[ -x $toolchain/bin/cargo ]] ||
            micromamba create -y -q -p "$toolchain" -c conda-forge rust=1.94.0 "rust-std-$triple=1.94.0" >&2
        export PATH=$toolchain/bin:$PATH
    fi
    env "${prefix}_RUSTFLAGS=-C target-feature=+crt-static" \
        cargo build --locked --profile "$profile" --target "$triple" >&2 &&
        echo "$target/$triple/${profile/#dev/debug}/reins"
)

# install_agent NAME PACKAGES PROGRAM
install_agent() {
    local folder=/var/tmp/reins-test-$1 packages
    read -ra packages <<<"$2"
    [[ -e $folder/$1 ]] && return
    npm install --silent --ignore-scripts --prefix "$folder" "${packages[@]}"
    ln -s "node_modules/$3" "$folder/$1"
}
