# shellcheck shell=bash
# What the scripts share. Source it from the top of the repository.

say() { echo "${0##*/}: $*" >&2; }

fail() {
    say "$@"
    exit 1
}

have() { command -v "$1" >/dev/null; }

need_root_or_sudo() {
    ((EUID == 0)) || have sudo || fail "this needs root, and there is no sudo. Install sudo, or run it as root"
}

as_root() {
    need_root_or_sudo
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

need_rust() {
    local wanted found
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    if ! have cargo || ! found=$(rustc --version 2>/dev/null | cut -d ' ' -f 2); then
        fail "dawdle needs Rust $wanted or later, and there is none on PATH. Install it from https://rustup.rs," \
            "and run this script without sudo"
    fi
    printf '%s\n' "$wanted" "$found" | sort --check=quiet --version-sort ||
        fail "dawdle needs Rust $wanted or later, and this is $found. Run \`rustup update\`, or see https://rustup.rs"
}

# Installs those of the Debian packages that are missing.
install_packages() {
    if ! have apt-get; then
        say "there is no apt here, so make sure that you have the equivalents of: $*"
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    say "installing ${missing[*]}"
    as_root apt-get update -qq || say "some package lists could not be updated; trying with those that are here"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}"
}
