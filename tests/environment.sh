# shellcheck shell=bash
# Sourced from the repository's root. Puts the pinned Python tools on PATH, installing them on first use.
venv=${XDG_CACHE_HOME:-$HOME/.cache}/ingestia/venv
install_once() { # LIST, the folder that notes it as installed, and pip's flags
  cmp -s "tests/$1" "$2/$1" && return
  [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "tests/$1" "${@:3}" && cp "tests/$1" "$2/$1"
}
install_once requirements.txt "$venv"
# Off the import path, because pytest would load a plugin of theirs that needs the dependencies.
install_once requirements-bare.txt "$venv/bare" --target "$venv/bare" --upgrade --no-deps --no-compile
export PATH=$venv/bin:$PATH
export PYTHONDONTWRITEBYTECODE=1 DO_NOT_TRACK=1 AWS_EC2_METADATA_DISABLED=true DATAHUB_TELEMETRY_ENABLED=false
