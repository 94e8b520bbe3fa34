name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # .ci/run is written for Debian. It mounts a small disk, and starts Slurm, whose orphaned
    # processes something must reap.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: apt-get update && apt-get install --yes --no-install-recommends python3-venv
      - run: rustup component add clippy rustfmt
      # It installs the Kubernetes API server.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # Docker here is the runner's, which cannot mount this container's files, so the Compose
      # check is left to the job that builds the packages.
      - run: .ci/run slurm kubernetes systemd disk

  packages:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: .ci/release dist
      - run: mkdir unpacked && tar -xzf dist/*.tar.gz -C unpacked --strip-components 1
      # AlmaLinux 8 has glibc 2.28, as many clusters do.
      - run: docker run --rm --volume "$PWD/unpacked:/opt:ro" almalinux:8 /opt/orchestrator demo
      - run: bash .ci/consortium unpacked/orchestrator compose
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.runner }}
          path: dist/

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [checks, packages]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
