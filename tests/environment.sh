# shellcheck shell=bash
# Sourced from the repository's root. Puts the pinned Python tools on PATH, installing them on first use.
venv=${XDG_CACHE_HOME:-$HOME/.cache}/ingestia/venv
if ! cmp -s tests/requirements.txt "$venv/requirements.txt"; then
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r tests/requirements.txt
  cp tests/requirements.txt "$venv/requirements.txt"
fi
export PATH=$venv/bin:$PATH
export PYTHONDONTWRITEBYTECODE=1 DO_NOT_TRACK=1 AWS_EC2_METADATA_DISABLED=true
