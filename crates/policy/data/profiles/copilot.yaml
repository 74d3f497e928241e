unprompted: [--yolo, --allow-all]
modes: {--plan: "", --mode plan: ""}
subcommands:
  [app, completion, config, help, init, instruction, login, lsp, mcp, memories, plugin, sandbox, sessions, skill,
   update, version, workflow]
folder_flags: [--add-dir]
resume_latest: --continue
resume_session: --resume={}
arguments: [--no-auto-update]
hooks: copilot
acp: {arguments: [--acp]}
state: [~/.copilot, $COPILOT_HOME]
variables: [COPILOT_*]
hosts: ["*.githubcopilot.com:443"]
base_urls: [COPILOT_PROVIDER_BASE_URL]
declined:
  - exec:tmux *
background_scripts: ["*__copilot_login_env_snapshot_*"]
login:
  variables: [COPILOT_GITHUB_TOKEN, COPILOT_PROVIDER_API_KEY, COPILOT_PROVIDER_BEARER_TOKEN]
  settings:
    - ~/.copilot/config.json
    - ~/.copilot/mcp-config.json
    - $COPILOT_HOME/config.json
    - $COPILOT_HOME/mcp-config.json
  keys: [copilotTokens.*github*, copilot_tokens.*github*]
  hosts: ["api.github.com:443"]
  requests:
    - POST github.com:443/login/device/code
    - POST github.com:443/login/oauth/access_token
    - GET api.github.com:443/user
    - GET api.github.com:443/copilot_internal/*
    # It checks for a newer version even when it may not update.
    - GET api.github.com:443/repos/github/copilot-cli/releases
  fallbacks: {COPILOT_GITHUB_TOKEN: [GH_TOKEN, GITHUB_TOKEN]}
  keyring: [copilot-cli, copilot-mcp-oauth, copilot-mcp-secrets]
  unmasked_if: [COPILOT_GH_HOST=*, GH_HOST=*]
shared: [~/.copilot/pkg, ~/.copilot/installed-plugins]
mcp_settings: {files: [~/.copilot/mcp-config.json, .mcp.json], keys: [mcpServers]}
mcp_flags: [--additional-mcp-config]
