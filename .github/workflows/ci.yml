name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - name: Fetch a real chart index
        run: |
          curl --fail --silent --show-error https://raw.githubusercontent.com/rancher/charts/1da44791ab548f05c0423a764efd15f57b838292/index.yaml |
            gzip > "$RUNNER_TEMP/index.yaml.gz"
      - run: CHART_INDEX="$RUNNER_TEMP/index.yaml.gz" .ci/run

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: deny
          create-args: --channel conda-forge cargo-deny=0.19.0
      - run: micromamba run --name deny cargo-deny check advisories

  fuzzer:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: tests/fuzz/run 10

  other-systems:
    strategy:
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - run: cargo clippy --locked --package terraform-provider-rancherapps -- -D warnings
