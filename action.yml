name: reins
description: Run an AI coding agent unattended under reins, and put what it did in the job's summary
inputs:
  run:
    description: The agent and its arguments, on one line of shell, such as `claude -p "$TASK"`
    required: true
  options:
    description: Options for reins, such as `--allow connect:api.example.com`
    default: ""
outputs:
  run:
    description: The run's name, for `reins diff --run` and `reins verify --run`
    value: ${{ steps.agent.outputs.run }}
  summary:
    description: A file with the run's summary in Markdown, for a pull request
    value: ${{ steps.agent.outputs.summary }}
runs:
  using: composite
  steps:
    - name: Install reins
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/packaging/fill-in" "$GITHUB_ACTION_PATH/packaging/install.sh" | sh -s "$HOME/.local"
        echo "$HOME/.local/bin" >>"$GITHUB_PATH"
    - name: Run the agent
      id: agent
      shell: bash
      env:
        ACTION_RUN: ${{ inputs.run }}
        ACTION_OPTIONS: ${{ inputs.options }}
      run: '"$GITHUB_ACTION_PATH/packaging/action.sh"'
