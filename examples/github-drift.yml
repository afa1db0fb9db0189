# Save as .github/workflows/drift.yml in the private repository that holds inventory.yaml.
# Set the variable FLEETDEPLOY_SOURCE to what pip should install, and the three secrets below.
# Then run it once by hand with `baseline`.
name: drift
on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:
    inputs:
      command:
        type: choice
        options: [drift, baseline, accept]
      pattern:
        description: What to accept
      limit:
        description: Which agents
        default: "*"
      reason:
        description: Why, for accept and baseline
permissions:
  contents: read
concurrency: drift
jobs:
  drift:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Install fleetdeploy
        run: pipx install "$SOURCE"
        env:
          SOURCE: ${{ vars.FLEETDEPLOY_SOURCE }}
      - name: Set up SSH
        run: |
          umask 077
          mkdir -p ~/.ssh
          printf '%s\n' "$SSH_KEY" >~/.ssh/id_ed25519
          printf '%s\n' "$KNOWN_HOSTS" >~/.ssh/known_hosts
        env:
          SSH_KEY: ${{ secrets.FLEET_SSH_KEY }}
          KNOWN_HOSTS: ${{ secrets.FLEET_KNOWN_HOSTS }}
      - uses: actions/cache/restore@v4
        with:
          path: .fleetdeploy
          key: fleetdeploy-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: fleetdeploy-
      - name: Run fleetdeploy
        id: fleetdeploy
        run: |
          : "${FLEETDEPLOY_DIGEST_KEY:?set this secret, or a key would be made and cached}"
          case $COMMAND in
            accept) fleetdeploy accept --limit "$LIMIT" --reason "$REASON" -- "$PATTERN" ;;
            baseline) fleetdeploy baseline --limit "$LIMIT" --reason "$REASON" ;;
            *) fleetdeploy drift --limit "$LIMIT" ;;
          esac
        env:
          FLEETDEPLOY_DIGEST_KEY: ${{ secrets.FLEETDEPLOY_DIGEST_KEY }}
          COMMAND: ${{ inputs.command }}
          LIMIT: ${{ inputs.limit || '*' }}
          PATTERN: ${{ inputs.pattern }}
          REASON: ${{ inputs.reason }}
      # Also after findings, or they would be new again every hour.
      - uses: actions/cache/save@v4
        if: always() && steps.fleetdeploy.outcome != 'skipped'
        with:
          path: .fleetdeploy
          key: fleetdeploy-${{ github.run_id }}-${{ github.run_attempt }}
