name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        debian: [bookworm, trixie]
    container:
      image: node:22-${{ matrix.debian }}
      # The tests of clean-up need a first process that collects orphans.
      options: --init
    steps:
      - uses: actions/checkout@v4
      # The tests' S3 server comes from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: brew install ffmpeg poppler libraw libreoffice redis exiftool minio
      - run: npm test

  windows:
    runs-on: windows-2025
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      # The runner has Chrome already.
      - name: Install the converters
        run: |
          foreach ($id in "Gyan.FFmpeg", "oschwartz10612.Poppler", "TheDocumentFoundation.LibreOffice") {
            winget install --exact --id $id --source winget --silent --accept-package-agreements --accept-source-agreements
            if ($LASTEXITCODE) { exit $LASTEXITCODE }
          }
          [Environment]::GetEnvironmentVariable("Path", "User") -split ";" | Add-Content $env:GITHUB_PATH
      - run: npm test
