# shellcheck shell=bash
# Sourced by the scripts that install Debian or Ubuntu packages.

is_installed() { [[ $(dpkg-query -W -f '[${db:Status-Status}]' "$1" 2>/dev/null) == *"[installed]"* ]]; }

# Installs those of the named packages that are missing. Fails if this system or user cannot.
install_packages() {
  local package missing=() as_root=()
  command -v apt-get >/dev/null || return 1
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null && sudo true || return 1
    as_root=(sudo)
  fi
  # One unreachable source fails the update, though the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
