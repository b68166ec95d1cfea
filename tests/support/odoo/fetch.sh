#!/usr/bin/env bash
# Unpacks Debian's package of Odoo 19 into a folder. Only Debian unstable has it, so apt gets lists
# of its own here. The system's sources and locks are not touched, and nothing is installed.
set -euo pipefail
target=$(realpath -m "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
cd "$scratch"
mkdir -p lists/partial
keys=/usr/share/keyrings/debian-archive-keyring.gpg
echo "deb [signed-by=$keys] http://deb.debian.org/debian unstable main" >sources.list
apt=(
    apt-get -qq -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o Acquire::Languages=none
    -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3
)
"${apt[@]}" update --error-on=any
"${apt[@]}" download odoo-19
rm -rf "$target"
mkdir -p "$target"
dpkg-deb -x odoo-19_*.deb "$target"
