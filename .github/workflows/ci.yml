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
      # check is left to the archive job.
      - run: .ci/run slurm kubernetes systemd disk

  archive:
    strategy:
      matrix:
        # The oldest runners, so that the binaries need no newer C library than clusters have.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: .ci/release dist
      - run: bash .ci/consortium target/release/orchestrator compose
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.runner }}
          path: dist/

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [checks, archive]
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
