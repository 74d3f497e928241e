unprompted: [--yolo, --allow-all]
modes: {--plan: "", --mode plan: ""}
subcommands:
  [app, completion, config, help, init, instruction, login, lsp, mcp, memories, plugin, sandbox, sessions, skill,
   update, version, workflow]
resume_latest: --continue
resume_session: --resume={}
arguments: [--no-auto-update]
hooks: copilot
state: [~/.copilot, $COPILOT_HOME]
variables: [COPILOT_*]
hosts: ["*.githubcopilot.com:443"]
base_urls: [COPILOT_PROVIDER_BASE_URL]
declined:
  - exec:tmux *
background_scripts: ["*__copilot_login_env_snapshot_*"]
