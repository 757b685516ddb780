# shellcheck shell=bash
# Puts in build/programs what these tests run and apt should not, or cannot, install.
# Source scripts/common.sh first.

readonly programs=$PWD/build/programs

# A server's package is only unpacked, since installing it would start a service, add a user or
# make a database cluster. The libraries that it needs are among the `test` packages.
unpack_package() (
  cd "$programs" && apt-get -qq -o APT::Sandbox::User=root download "$1" &&
    dpkg-deb --extract "$1"_*.deb . && rm "$1"_*.deb
)

# Unoptimised, which builds soonest.
build_crate() {
  command -v cargo >/dev/null || { echo "cargo is not installed" && return 1; }
  CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 \
    cargo install --quiet --debug --locked --root "$programs/usr" "$1"
}

# The next three each fill the folder NAME with what a project in builds/ needs to work offline.
vendor_crates() {
  command -v cargo >/dev/null || { echo "cargo is not installed" && return 1; }
  cp -rT tests/programs/builds/cargo "$programs/$1" &&
    cargo vendor --quiet --manifest-path "$programs/$1/Cargo.toml" "$programs/$1/vendor"
}

# Without its packages' addresses in the lock file, `npm ci` would ask the registry for them.
cache_npm_packages() (
  command -v npm >/dev/null || { echo "npm is not installed" && return 1; }
  cp -rT tests/programs/builds/npm "$programs/$1" && cd "$programs/$1" &&
    npm install --cache cache --ignore-scripts --no-audit --no-fund \
      --omit-lockfile-registry-resolved=false && rm -r node_modules
)

download_wheels() {
  /usr/bin/python3 -m venv "$programs/pip" &&
    "$programs/pip/bin/pip" download --quiet --only-binary :all: --dest "$programs/$1" numpy pytest uv &&
    rm -r "$programs/pip"
}

# fetch HOW NAME: unless it has succeeded before. A failure leaves NAME.failed, which the tests
# that then skip give as their reason.
fetch() {
  local record=$programs/$2
  [[ ! -e $record.done ]] || return 0
  if "$@" >"$record.log" 2>&1; then
    rm -f "$record.failed" && mv "$record.log" "$record.done"
  else
    mv "$record.log" "$record.failed"
    echo "Cannot fetch $2, so its tests will skip; see $record.failed" >&2
  fi
}

fetch_servers() {
  local name version
  mkdir -p "$programs"
  # Each release of Debian has one version of PostgreSQL, which is part of its packages' names.
  version=$(apt-cache depends postgresql 2>/dev/null | grep -oPm1 ' postgresql\K-\d+') || true
  for name in nginx redis-server redis-tools "postgresql$version" "postgresql-client$version"; do
    fetch unpack_package "$name"
  done
}

fetch_for_builds() {
  mkdir -p "$programs"
  fetch unpack_package etcd-server
  fetch vendor_crates crates
  fetch cache_npm_packages npm-packages
  fetch download_wheels wheels
}

fetch_programs() {
  local name
  fetch_servers
  for name in pjdfstest@0.2.2 fsx@0.3.2; do
    fetch build_crate "$name"
  done
  fetch_for_builds
}
