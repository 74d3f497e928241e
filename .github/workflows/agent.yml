# Gives an agent a task by hand, through this repository's own action. The result is a patch.
name: agent
on:
  workflow_dispatch:
    inputs:
      task:
        description: What the agent is to do
        required: true
permissions:
  contents: read
jobs:
  agent:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: npm install --global @anthropic-ai/claude-code
      - uses: ./
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TASK: ${{ inputs.task }}
        with:
          run: claude -p "$TASK"
      - run: reins diff >"$RUNNER_TEMP/changes.patch"
      - uses: actions/upload-artifact@v4
        with:
          name: changes
          path: ${{ runner.temp }}/changes.patch
