#!/bin/bash
# The step of action.yml. It runs the command in ACTION_RUN under reins, with nobody to ask.
set -uo pipefail

# The runner takes lines such as `::add-mask::` for commands. The run never sees the word that resumes them.
resume=$(cat /proc/sys/kernel/random/uuid)
echo "::stop-commands::$resume"
name=ci-$(date +%s)-$$
bash -c "exec reins --name $name --on-ask deny $ACTION_OPTIONS $ACTION_RUN" </dev/null 2>&1
status=$?
summary=$(mktemp -p "$RUNNER_TEMP" reins-XXXXXX.md)
{ reins show --markdown "$name" >"$summary"; } 2>&1
printf '\n::%s::\n' "$resume"

cat "$summary" >>"$GITHUB_STEP_SUMMARY"
printf 'run=%s\nsummary=%s\n' "$name" "$summary" >>"$GITHUB_OUTPUT"
exit $status
