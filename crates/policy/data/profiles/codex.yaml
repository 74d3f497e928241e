unprompted: [--dangerously-bypass-approvals-and-sandbox, --yolo, --sandbox danger-full-access, -s danger-full-access]
modes:
  -a *: --sandbox danger-full-access
  --ask-for-approval *: --sandbox danger-full-access
  -c approval_policy=*: --sandbox danger-full-access
  --approve-for-me: ""
  -s *: ""
  --sandbox *: ""
  -c sandbox_mode=*: ""
subcommands:
  [archive, completion, debug, delete, doctor, features, help, login, logout, mcp, migrate-nfs-db, migrate-rollouts,
   plugin, sandbox, unarchive, update]
folder_flags: [--add-dir]
folder_settings:
  files: [~/.codex/config.toml, $CODEX_HOME/config.toml]
  keys: [sandbox_workspace_write.writable_roots.*]
resume_latest: resume --last
resume_session: resume {}
note: its own sandbox needs mounts, which a run cannot make
arguments: [--no-daemon]
hooks: codex
acp:
  adapter: codex-acp
  package: "@agentclientprotocol/codex-acp"
  environment:
    INITIAL_AGENT_MODE: agent-full-access
    # The mode holds only from the first turn, and AGENTS.md is read before that.
    CODEX_CONFIG: '{"sandbox_mode": "danger-full-access"}'
  # It writes a conversation's title in a sandboxed thread, which needs no files.
  declined: ["exec:codex-linux-sandbox --sandbox-policy-cwd * --command-cwd / *"]
state: [~/.codex, $CODEX_HOME]
variables: [OPENAI_*, CODEX_*]
hosts: ["api.openai.com:443", "chatgpt.com:443", "auth.openai.com:443"]
base_urls: [OPENAI_BASE_URL, CODEX_REFRESH_TOKEN_URL_OVERRIDE]
base_url_settings:
  files: [~/.codex/config.toml, $CODEX_HOME/config.toml]
  keys: [openai_base_url, chatgpt_base_url, model_providers.*.base_url]
declined:
  - exec:tmux *
  # It fetches its plugin catalogue with git.
  - exec:git * * ls-remote https://github.com/openai/plugins.git *
  - connect:raw.githubusercontent.com
  - connect:api.github.com
  - connect:ab.chatgpt.com
# A daemon from before the run would carry out its commands unsupervised.
private_sockets: [~/.codex, $CODEX_HOME]
background_scripts: ["*__codex_snapshot_command*", "set -e; . \"*/shell_snapshots/*\""]
shell_wrappers: [{after: "' -c "}]
login:
  variables: [OPENAI_API_KEY, CODEX_API_KEY]
  files: [~/.codex/auth.json, $CODEX_HOME/auth.json]
  settings: [~/.codex/config.toml, $CODEX_HOME/config.toml]
  keys: [tokens.*_token, model_providers.*.experimental_bearer_token]
  issuers: ["auth.openai.com:443/oauth/token *"]
  keyring: [Codex Auth, Codex MCP Credentials, codex]
  project_files: [.codex/config.toml]
  other_source_if: [model_providers.*.auth.command=*]
  # reins cannot mask what is in the keyring.
  unmasked_if: [cli_auth_credentials_store=keyring, cli_auth_credentials_store=auto]
shared: [~/.codex/tmp, ~/.codex/.tmp, ~/.codex/memories, ~/.codex/packages]
mcp_settings: {files: [~/.codex/config.toml, $CODEX_HOME/config.toml, .codex/config.toml], keys: [mcp_servers]}
