name: fleetdeploy dependency report
description: Reports every package that a pull request adds, removes or moves, in annotations and the job summary
inputs:
  base:
    description: The ref to compare with. The checkout needs its history, as with fetch-depth 0.
    default: origin/${{ github.base_ref || github.event.repository.default_branch }}
  fail-on:
    description: any, major, downgrade, source or never; comma-separated
    default: major,downgrade,source
  allow:
    description: Approved changes, one NAME@VERSION a line
    default: ""
  exclude:
    description: Paths to leave out, one gitignore pattern a line
    default: ""
outputs:
  report:
    description: The path of the Markdown report, for a comment
    value: ${{ steps.diff.outputs.report }}
runs:
  using: composite
  steps:
    - name: Install fleetdeploy
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/fleetdeploy"
        "$RUNNER_TEMP/fleetdeploy/bin/python" -m pip install --quiet 'pip>=25'
        "$RUNNER_TEMP/fleetdeploy/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Compare the locks
      id: diff
      shell: bash
      # Inputs pass through the environment, so that none is read as shell code.
      env:
        BASE: ${{ inputs.base }}
        FAIL_ON: ${{ inputs.fail-on }}
        ALLOW: ${{ inputs.allow }}
        EXCLUDE: ${{ inputs.exclude }}
      run: |
        report=$RUNNER_TEMP/dependencies.md
        rm -f "$report"
        options=("--base=$BASE" "--fail-on=$FAIL_ON" --format=github "--report=$report")
        while read -r line; do [ -z "$line" ] || options+=("--allow=$line"); done <<<"$ALLOW"
        while read -r line; do [ -z "$line" ] || options+=("--exclude=$line"); done <<<"$EXCLUDE"
        status=0
        "$RUNNER_TEMP/fleetdeploy/bin/fleetdeploy" deps diff "${options[@]}" || status=$?
        if [ -f "$report" ]; then
          cat "$report" >>"$GITHUB_STEP_SUMMARY"
          echo "report=$report" >>"$GITHUB_OUTPUT"
        fi
        exit "$status"
