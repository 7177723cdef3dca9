# shellcheck shell=bash
# Sourced by tests/run. Puts Chromium and the servers that the tests start on PATH, installing those that lack.
tools=${XDG_CACHE_HOME:-$HOME/.cache}/ingestia
postgres=$(find /usr/lib/postgresql -maxdepth 2 -name bin 2>/dev/null | sort -V | tail -1 || true)
export PATH=$PATH:/usr/sbin:${postgres:-/usr/sbin}:$tools/minio/bin:$tools/azurite/node_modules/.bin

packages=()
command -v chromium chromium-browser >/dev/null || packages+=(chromium fonts-dejavu-core)
command -v initdb >/dev/null || packages+=(postgresql)
command -v pgbouncer >/dev/null || packages+=(pgbouncer)
command -v mariadbd >/dev/null || packages+=(mariadb-server)
command -v curl >/dev/null || packages+=(curl)
command -v jq >/dev/null || packages+=(jq)
command -v openssl >/dev/null || packages+=(openssl)
command -v npm >/dev/null || packages+=(npm)
if [ ${#packages[@]} -gt 0 ]; then
  command -v apt-get >/dev/null || { echo "tests/run: install these, and put them on PATH: ${packages[*]}" >&2; exit 1; }
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
  command -v initdb >/dev/null || PATH=$PATH:$(find /usr/lib/postgresql -maxdepth 2 -name bin | sort -V | tail -1)
fi

from_conda_forge() { # The folder, and the package
  local conda
  conda=$(command -v micromamba mamba conda | head -1) || true
  [ -n "$conda" ] || { echo "tests/run: install micromamba, mamba or conda, which brings $2" >&2; exit 1; }
  "$conda" create --quiet --yes --prefix "$tools/$1" --override-channels --channel conda-forge "$2" >/dev/null
}
command -v minio >/dev/null || from_conda_forge minio minio-server
# Not by PATH, where MariaDB has the same name.
export ORACLE_MYSQLD=${ORACLE_MYSQLD:-$tools/mysql/bin/mysqld}
[ -x "$ORACLE_MYSQLD" ] || from_conda_forge mysql mysql-server

if ! command -v azurite-blob >/dev/null; then
  mkdir -p "$tools/azurite"
  npm install --silent --no-audit --no-fund --no-update-notifier --prefix "$tools/azurite" azurite@3.35.0
fi
