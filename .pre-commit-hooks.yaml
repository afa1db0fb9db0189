- id: fleetdeploy-lint
  name: fleetdeploy lint
  description: Rejects paths, names, addresses and tokens that fit only one agent of a fleet
  entry: fleetdeploy lint
  language: python
  # One semgrep start serves all the files.
  require_serial: true
