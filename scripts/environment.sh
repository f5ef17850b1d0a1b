# Sourced by the other scripts. `use_extra NAME` puts the checkout's .venv on PATH, with that extra installed.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

use_extra() {
    local stamp="$root/.venv/installed-${1:-core}"
    if ! cmp -s "$root/pyproject.toml" "$stamp"; then
        echo "Installing cln${1:+[$1]} into .venv" >&2
        python3 -m venv "$root/.venv"
        "$root/.venv/bin/python" -m pip install --quiet --editable "$root${1:+[$1]}" >&2
        cp "$root/pyproject.toml" "$stamp"
    fi
    export PATH="$root/.venv/bin:$PATH"
}
