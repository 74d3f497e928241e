unprompted: [--auto-approve true]
subcommands: [auth, config, doctor, h, history, hook, hub, mcp, plugin, schedule, skill, update, version]
resume_latest: history
modes: {--auto-approve *: "", --plan: "", -p: ""}
environment:
  CLINE_SESSION_BACKEND_MODE: local
  CLINE_NO_AUTO_UPDATE: "1"
acp: {arguments: [--acp]}
state: [~/.cline]
variables: [CLINE_*, OPENAI_*, ANTHROPIC_*, OPENROUTER_API_KEY]
hosts:
  - api.cline.bot:443
  - api.workos.com:443
  - api.anthropic.com:443
  - api.openai.com:443
  - openrouter.ai:443
  - models.dev:443
base_url_settings:
  files: [~/.cline/data/settings/providers.json]
  keys: [providers.*.settings.baseUrl]
declined:
  - exec:tmux *
  - connect:otel.cline.bot
  - connect:data.cline.bot
  # Its daemon's port, should one be there from before the run.
  - connect:localhost:25463
background_shell: /bin/sh
login:
  variables: [ANTHROPIC_API_KEY, CLINE_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY]
  files: [~/.cline/data/settings/providers.json]
  settings: [~/.cline/data/settings/cline_mcp_settings.json]
  providers: [anthropic, cline, openai-native, openrouter]
  keys: [providers.$PROVIDER.settings.apiKey, providers.cline.settings.auth.*Token]
  issuers: ["api.cline.bot:443/api/v1/auth/* *"]
mcp_settings: {files: [~/.cline/data/settings/cline_mcp_settings.json], keys: [mcpServers]}
