#!/usr/bin/env bash
# Installs what is missing, then configures build/. With --linters it also
# installs what scripts/lint.sh needs, and with --sanitizers it also configures
# build-sanitizers/. With --torch, after a plain run, it only installs PyTorch,
# and with --fbgemm only FBGEMM and TorchRec, into .venv/fbgemm.
set -euo pipefail
cd "$(dirname "$0")/.."

# g++ brings the `cc` that jagged-compile links with, and the compiler of torch.compile.
packages=(
  ccache clang-22 cmake g++ libdlpack-dev libgmock-dev libgtest-dev libmlir-22-dev
  libzstd-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools ninja-build xz-utils
  zlib1g-dev
)
requirements=(requirements.txt)

fail() {
  printf 'error: %s\n' "$1" >&2
  printf '  %s\n' "${@:2}" >&2
  exit 1
}

# Prints apt's sources, and the security suite beside each mirror of Debian 12.
# LLVM 22 is in that suite, which a root from debootstrap does not list.
list_sources_with_security() {
  [[ ! -f /etc/apt/sources.list ]] || cat /etc/apt/sources.list
  echo
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sort -u |
    sed 's|\(.*\)/$|deb \1-security bookworm-security main|'
}

install_system_packages() {
  local package missing=() as_root=() apt=(apt-get -qq)
  python3 -c 'import ensurepip' 2>/dev/null || packages+=(python3-venv)
  [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
    packages+=(python3-dev)
  command -v apt-get >/dev/null ||
    fail "this script needs apt. Install your system's equivalents of" "${packages[*]}" \
      "and then build by hand, as docs/development.md describes."
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  # One unreachable source fails the update, though the others may suffice.
  "${as_root[@]}" "${apt[@]}" update || true
  if ! "${apt[@]}" install --simulate "${missing[@]}" &>/dev/null; then
    mkdir -p build
    list_sources_with_security >build/sources.list
    apt+=(-o "Dir::Etc::SourceList=$PWD/build/sources.list")
    "${as_root[@]}" "${apt[@]}" update || true
  fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
    fail "cannot install system packages. As root, run" "apt-get install ${missing[*]}" \
      "Where your distribution lacks LLVM 22, https://apt.llvm.org has it."
}

# install_requirements <file> [pip's options]
install_requirements() {
  local installed=.venv/installed-${1##*/}
  cmp -s "$1" "$installed" && return
  echo "Installing the Python packages of $1"
  .venv/bin/python -m pip install --quiet --no-compile --disable-pip-version-check -r "$@" ||
    fail "cannot install Python packages. Run" ".venv/bin/python -m pip install -r $*"
  cp "$1" "$installed"
}

create_environment() {
  local file
  if ! .venv/bin/python -c 'import pip' 2>/dev/null; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      fail "python3 is too old" "Put Python 3.11 or later first on PATH."
    python3 -m venv --clear .venv
  fi
  for file in "${requirements[@]}"; do
    install_requirements "$file"
  done
}

# Succeeds if <folder> has libdevice and a ptxas that knows Hopper.
use_toolkit() {
  libdevice=$1/nvvm/libdevice/libdevice.10.bc
  ptxas=$1/bin/ptxas
  [[ -f $libdevice && -x $ptxas && $("$ptxas" --help) == *sm_90a* ]]
}

find_cuda_files() {
  use_toolkit "${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}" && return
  install_requirements scripts/requirements-cuda.txt --no-deps
  use_toolkit "$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/nvidia/cu13" ||
    fail "cannot find libdevice and ptxas" "Set CUDA_HOME to a CUDA Toolkit, version 12 or later."
}

# configure <preset> <folder>
configure() {
  local log options=(
    "-DJAGGED_LIBDEVICE=$libdevice" "-DJAGGED_PTXAS=$ptxas"
    "-DPython3_EXECUTABLE=$PWD/.venv/bin/python"
  )
  [[ -f $2/build.ninja && $(cat "$2"/setup-options 2>/dev/null) == "${options[*]}" ]] && return
  echo "Configuring $2/"
  log=$(cmake --preset "$1" "${options[@]}" 2>&1) || fail "CMake failed" "$log"
  echo "${options[*]}" >"$2"/setup-options
}

if [[ ${1:-} == --torch ]]; then
  install_requirements scripts/requirements-torch.txt
  exit
fi
if [[ ${1:-} == --fbgemm ]]; then
  install_requirements scripts/requirements-fbgemm.txt --no-deps --upgrade --target .venv/fbgemm
  exit
fi
if [[ ${1:-} == --linters ]]; then
  packages+=(clang-format-22 clang-tidy-22 git libclang-rt-22-dev)
  requirements+=(scripts/requirements-lint.txt)
fi
if [[ ${1:-} == --sanitizers ]]; then
  packages+=(libclang-rt-22-dev)
  requirements+=(scripts/requirements-fuzz.txt)
fi
install_system_packages
create_environment
find_cuda_files
configure default build
if [[ ${1:-} == --sanitizers ]]; then configure sanitizers build-sanitizers; fi
