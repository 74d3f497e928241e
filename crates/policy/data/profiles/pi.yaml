subcommands: [config, install, list, remove, uninstall, update]
resume_latest: --continue
hooks: pi
environment:
  PI_SKIP_VERSION_CHECK: "1"
state: [~/.pi, $PI_CODING_AGENT_DIR]
variables: [PI_*, OPENAI_*, ANTHROPIC_*, GEMINI_API_KEY, OPENROUTER_API_KEY]
hosts:
  - api.openai.com:443
  - chatgpt.com:443
  - auth.openai.com:443
  - api.anthropic.com:443
  - platform.claude.com:443
  - generativelanguage.googleapis.com:443
  - openrouter.ai:443
base_url_settings:
  files: [~/.pi/agent/models.json, $PI_CODING_AGENT_DIR/models.json]
  keys: [providers.*.baseUrl]
declined:
  - exec:tmux *
  - connect:pi.dev
  # It downloads fd and ripgrep where they are missing.
  - connect:github.com
  - connect:api.github.com
declined_at_start: ["exec:tmux *"]
background_shell: /bin/sh
login:
  variables: [ANTHROPIC_API_KEY, ANTHROPIC_OAUTH_TOKEN, GEMINI_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY]
  files: [~/.pi/agent/auth.json, $PI_CODING_AGENT_DIR/auth.json]
  settings: [~/.pi/agent/models.json, $PI_CODING_AGENT_DIR/models.json]
  providers: [anthropic, google, openai, openai-codex, openrouter]
  keys: [$PROVIDER.key, $PROVIDER.access, $PROVIDER.refresh, providers.$PROVIDER.apiKey]
  issuers: ["auth.openai.com:443/oauth/token *", "platform.claude.com:443/v1/oauth/token *"]
shared: [~/.pi/agent/git, ~/.pi/agent/npm]
