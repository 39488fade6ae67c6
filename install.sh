#!/bin/sh
# Installs Loom from an archive that `scripts/package` has made. It needs no root.
# Usage: sh install.sh ADDRESS [FOLDER]
# ADDRESS is the folder or URL that has the archives and their SHA256SUMS, or that of one archive.
# FOLDER is ~/.local/bin by default.
set -eu

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Usage: fetch NAME
fetch() {
  case $base in
  /*) cp -- "$base/$1" "$work/$1" 2>/dev/null ;;
  *) curl --fail --silent --show-error --location --proto-redir =https --output "$work/$1" -- "$base/$1" ;;
  esac || fail "$1 could not be fetched from that address"
}

# All is in one function, so that a download of this script that was cut short does nothing.
main() {
  case $# in
  1 | 2) ;;
  *) fail "give the address of the archives, as in: sh install.sh ./dist" ;;
  esac
  folder=${2:-$HOME/.local/bin}
  case $1 in
  https://* | /*) address=$1 ;;
  file://*) address=${1#file://} ;;
  # Whoever could change the archive on its way could change its checksum too.
  http://*@*) fail "use https for any address but this machine's" ;;
  http://localhost[:/]* | http://127.0.0.1[:/]*) address=$1 ;;
  *://*) fail "use https for any address but this machine's" ;;
  *) address=$PWD/$1 ;;
  esac
  system=$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m | sed 's/^arm64$/aarch64/')
  case $address in
  *.tar.gz) base=${address%/*} ending=${address##*/} ;;
  *) base=${address%/} ending=-$system.tar.gz ;;
  esac

  mkdir -p -- "$folder"
  folder=$(CDPATH='' cd -- "$folder" && pwd)
  work=$(mktemp -d "$folder/.loom.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM
  fetch SHA256SUMS
  archive=
  tr -d '\r*' <"$work/SHA256SUMS" >"$work/sums"
  while read -r sum name || [ -n "$sum" ]; do
    case $name in
    */*) ;;
    *"$ending") archive=$name wanted=$sum ;;
    esac
  done <"$work/sums"
  [ -n "$archive" ] || fail "SHA256SUMS lists no archive that ends in $ending"
  fetch "$archive"
  if command -v sha256sum >/dev/null; then found=$(sha256sum); else found=$(shasum -a 256); fi <"$work/$archive"
  [ "${found%% *}" = "$wanted" ] || fail "$archive does not have its checksum, so nothing is installed"

  tar -xzf "$work/$archive" -C "$work" loom
  version=$("$work/loom" --version) || fail "the program in $archive does not run on this machine"
  # An address may hold a password.
  (umask 077 && printf '%s\n' "$base" >"$work/.loom-address")
  mv -f "$work/loom" "$work/.loom-address" "$folder/"

  printf 'Installed %s in %s.\n' "$version" "$folder"
  case :$PATH: in
  *:"$folder":*) printf 'Next, run: loom setup\n' ;;
  *) printf 'Add that folder to your PATH. Next, run: %s/loom setup\n' "$folder" ;;
  esac
}

main "$@"
