# Save as .github/workflows/dependencies.yml, and put fleetdeploy's owner and a tag or a commit in place of OWNER and REVISION.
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
      - uses: OWNER/fleetdeploy@REVISION
        with:
          fail-on: major,downgrade,source
