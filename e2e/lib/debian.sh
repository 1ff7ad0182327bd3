# shellcheck shell=bash
# Makes a file system tree from Debian's packages, with no mount, chroot or install script.

# unpack_debian DIRECTORY PACKAGE...: unpacks the packages and all that they depend on.
unpack_debian() {
  local root=$1 work deb directory
  shift
  work=$(mktemp -d)
  mkdir -p "$work/archives/partial" "$work/lists/partial"
  # With an empty status file apt believes that nothing is installed, and fetches everything.
  touch "$work/status"
  local apt=(apt-get -qq -o Dir::State::status="$work/status" -o Dir::Cache="$work"
    -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3)
  if ! "${apt[@]}" install -y --download-only --no-install-recommends "$@"; then
    echo "retrying with fresh package lists" >&2
    apt+=(-o Dir::State::lists="$work/lists")
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends "$@"
  fi

  for directory in bin sbin lib lib64; do
    mkdir -p "$root/usr/$directory"
    ln -sfn "usr/$directory" "$root/$directory"
  done
  for deb in "$work"/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar -x -C "$root" --keep-directory-symlink \
      --exclude=./usr/share/{doc,man,locale,info}
  done
  rm -rf "$work"
}
