unprompted: [--yolo, --allow-all]
arguments: [--no-auto-update]
hooks: copilot
state: [~/.copilot, $COPILOT_HOME]
variables: [COPILOT_*]
hosts: ["*.githubcopilot.com:443"]
base_urls: [COPILOT_PROVIDER_BASE_URL]
declined:
  - exec:tmux *
background_scripts: ["*__copilot_login_env_snapshot_*"]
