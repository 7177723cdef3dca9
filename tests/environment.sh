# shellcheck shell=bash
# Sourced from the repository's root. Puts the pinned Python tools on PATH, installing them on first use.
venv=${XDG_CACHE_HOME:-$HOME/.cache}/ingestia/venv
install_once() {
  cmp -s "tests/$1" "$venv/$1" && return
  [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "tests/$1" "${@:2}" && cp "tests/$1" "$venv/$1"
}
install_once requirements.txt
install_once requirements-bare.txt --no-deps --no-compile
export PATH=$venv/bin:$PATH
export PYTHONDONTWRITEBYTECODE=1 DO_NOT_TRACK=1 AWS_EC2_METADATA_DISABLED=true DATAHUB_TELEMETRY_ENABLED=false
