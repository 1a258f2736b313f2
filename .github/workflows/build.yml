# Tests every change on three systems. A tag such as v0.1.0 also drafts a release with programs and wheels.
name: build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - run: cargo clippy --locked --workspace --all-targets -- -D warnings
      - run: cargo test --locked --workspace --exclude labelmill-python --no-fail-fast
      - run: python -m pip install . --requirement python/tests/requirements.txt
      - run: python -m pytest --ignore python/tests/test_spark.py

  build:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    needs: test
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          # With the C runtime linked in, since a new Windows lacks it.
          - { os: windows-2025, target: x86_64-pc-windows-msvc, rustflags: -C target-feature=+crt-static }
    runs-on: ${{ matrix.os }}
    env:
      RUSTFLAGS: ${{ matrix.rustflags }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # On Linux this builds against glibc 2.28, which old clusters have.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          manylinux: "2_28"
          args: --release --locked --out wheels
      # The plain program comes out of a wheel of its own, so that it is built against the same old glibc.
      - run: mv pyproject.toml pyproject.kept
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          manylinux: "2_28"
          args: --release --locked --bindings bin --out program
      - name: Run the main job from the wheel
        run: |
          python -m pip install wheels/*.whl
          labelmill init trial
          cd trial
          labelmill --input data/input/support_tickets.csv
      - name: Pack the program with its licences
        env:
          NAME: labelmill-${{ matrix.target }}
        run: |
          mkdir "$NAME" dist
          python -m zipfile --extract program/*.whl unpacked
          cp wheels/*.whl dist
          cp unpacked/*.data/scripts/labelmill* README.md LICENSE-* NOTICE "$NAME"
          if [ "$RUNNER_OS" = Windows ]; then
            python -m zipfile --create "dist/$NAME.zip" "$NAME"
          else
            chmod +x "$NAME/labelmill"
            labelmill completions man > "$NAME/labelmill.1"
            tar -czf "dist/$NAME.tar.gz" "$NAME"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum labelmill-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*
