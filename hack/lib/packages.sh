# shellcheck shell=bash
# Installs from apt and conda-forge, or says what to install by hand.

# The interpreters of the cluster's images, which are those of the stock ones.
# shellcheck disable=SC2034 # They are for the files that load this one.
readonly NODE_PIN=nodejs=22.22.3 PYTHON_PIN=python=3.13.16

apt_install() {
  have apt-get || die "install your distribution's equivalent of these Debian packages: $*"
  [[ $EUID == 0 ]] || die "packages are missing; run: sudo apt-get install $*"
  step "Installing with apt: $*"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# conda_install PREFIX NAME=VERSION...
conda_install() {
  local prefix=$1 verb=create
  shift
  have micromamba || die "micromamba is missing, and is needed to install $* from conda-forge:" \
    "see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  step "Installing from conda-forge into $prefix: $*"
  if [[ -d $prefix/conda-meta ]]; then verb=install; fi
  micromamba "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
}

conda_has() {
  local prefix=$1 pin
  shift
  for pin; do
    compgen -G "$prefix/conda-meta/${pin/=/-}-*.json" >/dev/null || return 1
  done
}

# pinned_prefix NAME NAME=VERSION... prints a prefix that has exactly those versions:
# /opt/NAME, or one in the cache of a user who cannot write there.
pinned_prefix() {
  local name=$1 prefix=/opt/$1
  shift
  if [[ $EUID != 0 ]] && ! conda_has "$prefix" "$@"; then
    prefix=${XDG_CACHE_HOME:-$HOME/.cache}/stoke/$name
  fi
  conda_has "$prefix" "$@" || conda_install "$prefix" "$@" || return
  echo "$prefix"
}
