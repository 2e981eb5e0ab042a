name: Install Touchstone
description: >-
  Installs Touchstone as $RUNNER_TEMP/touchstone/bin/touchstone, and what one job needs. Give it no secret but
  the tokens of private registries. `touchstone actions init` writes the workflow that uses it.

inputs:
  job:
    description: prepare, analysis, verify, publish or snapshot
    required: true
  folder:
    description: The job's working folder, outside the checkout
    required: true
  agents:
    description: The agent CLIs to install, any of claude, codex, gemini and opencode, separated by spaces
    default: ""

runs:
  using: composite
  steps:
    # It runs from its source, as building it would need more packages. It stays off PATH, where it
    # would hide the repository's own Python. With -I, nothing in the checkout can pass for a module.
    # It takes the runner's own Python and Node, as the repository's tools may have put older ones on PATH.
    - name: Install Touchstone
      shell: bash
      env:
        AGENTS: ${{ inputs.agents }}
      run: |
        home=$RUNNER_TEMP/touchstone
        /usr/bin/python3 -I -m venv "$home"
        locked() {
          "$home/bin/python" -I -m pip install --quiet --disable-pip-version-check --no-cache-dir \
            --require-hashes --only-binary :all: --no-deps -r "$GITHUB_ACTION_PATH/images/requirements/$1.txt"
        }
        locked runtime
        npm=$GITHUB_ACTION_PATH/images/npm
        for agent in $AGENTS; do
          if [ -d "$npm/$agent" ]; then
            PATH=/usr/local/bin:/usr/bin:$PATH sh "$npm/install.sh" "$agent" "$home"
          else
            locked "$agent"
          fi
        done
        packages=$("$home/bin/python" -I -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
        echo "$GITHUB_ACTION_PATH/src" >"$packages/touchstone.pth"
        printf '%s\n' "#!$home/bin/python -I" 'from touchstone.cli.main import main' 'raise SystemExit(main())' \
          >"$home/bin/touchstone"
        chmod +x "$home/bin/touchstone"
    - name: Install the repository's dependencies
      shell: bash
      env:
        JOB: ${{ inputs.job }}
        TOUCHSTONE_HOSTED_FOLDER: ${{ inputs.folder }}
      run: exec "$RUNNER_TEMP/touchstone/bin/touchstone" hosted install --for-stage "$JOB"
