name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: 0

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo test --locked

  release-files:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Linux, because a binary needs the glibc that it was built on.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: pnpm/action-setup@v4
        with:
          version: 12
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - run: rustup update stable
      - run: cargo xtask package
      - uses: actions/upload-artifact@v4
        with:
          name: quiver-${{ runner.os }}-${{ runner.arch }}
          if-no-files-found: error
          path: |
            target/dist/*.tgz
            target/release/quiver
            target/release/quiver.exe
