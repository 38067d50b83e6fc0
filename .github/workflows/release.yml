# Builds the addon for each platform, packs one tarball with them all, and tries that tarball on each. It publishes
# nothing: the artifact `tarball` of a run that passed is what `npm publish` takes.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  addon:
    strategy:
      fail-fast: false
      matrix:
        include:
          # An addon can need as new a glibc as it was built with, and Debian 12's is older than the runner's.
          - { target: linux-x64, runner: ubuntu-24.04, container: "rust:1-bookworm" }
          - { target: linux-arm64, runner: ubuntu-24.04-arm, container: "rust:1-bookworm" }
          - { target: darwin-x64, runner: macos-15-intel }
          - { target: darwin-arm64, runner: macos-15 }
          - { target: win32-x64, runner: windows-2025 }
    name: Build ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 30
    env:
      # So that Windows needs no Visual C++ runtime installed.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: npm ci --ignore-scripts
      - run: node scripts/build.mjs native
      - uses: actions/upload-artifact@v6
        with:
          name: addon-${{ matrix.target }}
          path: dist/leveret.${{ matrix.target }}.node
          if-no-files-found: error

  pack:
    needs: addon
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - name: Check that the tag is the package's version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(node -p "require('./package.json').version")"
      - run: npm ci --ignore-scripts
      # The licences of every platform's crates go in.
      - run: cargo fetch --locked
      - run: node scripts/build.mjs && rm dist/*.node
      - uses: actions/download-artifact@v7
        with: { pattern: addon-*, merge-multiple: true, path: dist }
      - run: node --test tests/packaging/contents.test.mjs
      - run: npm pack --ignore-scripts && cp tests/packaging/smoke.mjs .
      - uses: actions/upload-artifact@v6
        with:
          name: tarball
          path: |
            leveret-*.tgz
            smoke.mjs
          if-no-files-found: error

  smoke:
    needs: pack
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2025]
        node: [20, 22, 24]
    name: Try it on ${{ matrix.runner }}, Node ${{ matrix.node }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 10
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
      - uses: actions/download-artifact@v7
        with: { name: tarball }
      - run: npm init --yes && npm install ./leveret-*.tgz && node smoke.mjs native

  smoke-musl:
    needs: pack
    name: Try it on Alpine, which has no addon
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v7
        with: { name: tarball }
      - run: >-
          docker run --rm --volume "$PWD:/app" --workdir /app node:24-alpine
          sh -c 'npm init --yes && npm install ./leveret-*.tgz && node smoke.mjs wasm'
