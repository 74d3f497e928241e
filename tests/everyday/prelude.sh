# shellcheck shell=bash
# Functions that every job's scripts can use.

# put FILE LINE...: writes the lines to a file, making its folder.
put() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' "${@:2}" >"$1"
}

commit() {
    git add --all
    git commit --quiet --message "${1:-change}"
}

# await COMMAND...: repeats the command until it succeeds, for up to a minute.
await() {
    for _ in $(seq 600); do
        if "$@" 2>/dev/null; then return; fi
        sleep 0.1
    done
    return 1
}


# allow_local_port PORT: what a user would answer about a server of their own.
allow_local_port() {
    put ~/.config/reins/policy.yaml "rules: [allow: {connect: 'localhost:$1'}]"
}
