# Policy for reins. Every key is optional. Try an action with `reins check`.

# Hide the rest of your home and other processes.
# isolate: true

# Delay writes to the workspace beyond these rates.
# max_writes_per_minute: 600
# max_bytes_per_minute: 200MiB
# throttle_exempt: [".git"]

# Commit each run's writes to refs/reins/RUN.
# git_commit: true

# Pass on these variables, though they hold secrets.
# env: [NPM_TOKEN]

# Ask about your package registries too. By default, downloads from them pass.
# registries: false

# Deny beats ask, and ask beats allow. `reins learn` proposes rules from a run.
rules:
  # - allow: {write: "~/notes/**"}
  # - allow: {read: ".env", program: node}
  # - ask: {exec: "terraform apply *"}
  # - deny: {read: "customers/**"}
  #   reason: Customer data stays out of prompts.
