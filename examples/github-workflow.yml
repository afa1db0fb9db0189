# Save as .github/workflows/dependencies.yml, and point `uses` at fleetdeploy's repository: OWNER/fleetdeploy@REVISION.
name: dependencies
on: pull_request
permissions:
  contents: read
jobs:
  report:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: ./
        with:
          fail-on: major,downgrade,source
          exclude: tests/fixtures
