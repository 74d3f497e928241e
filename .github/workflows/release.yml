# Publishes the packages when a tag such as v0.1.0 is pushed.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Compare the tag and the address with Cargo.toml
        run: |
          diff <(echo "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY $GITHUB_REF_NAME") <(packaging/fill-in - <<<'@REPOSITORY@ v@VERSION@')
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: scripts/release
      - name: Try the packages
        run: sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" scripts/test-installs
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md target/packages/*
