unprompted: [--auto]
modes: {--agent plan: ""}
sessions: [run]
subcommands:
  [acp, agent, attach, auth, completion, db, debug, export, github, import, mcp, models, plug, plugin, pr, providers,
   serve, session, stats, uninstall, upgrade, web]
resume_latest: --continue
resume_session: --session {}
hooks: opencode
# This is what --auto does. Allowing all in OPENCODE_PERMISSION would lift the user's denials too.
acp: {arguments: [acp], auto_approve: true}
environment:
  OPENCODE_DISABLE_AUTOUPDATE: "1"
state:
  - ~/.config/opencode
  - ~/.local/share/opencode
  - ~/.local/share/opentui
  - ~/.local/state/opencode
  - ~/.cache/opencode
variables:
  [OPENCODE_*, OPENAI_*, ANTHROPIC_*, GEMINI_API_KEY, GOOGLE_GENERATIVE_AI_API_KEY, OPENROUTER_API_KEY]
hosts:
  - opencode.ai:443
  - "*.opencode.ai:443"
  - models.dev:443
  - api.openai.com:443
  - auth.openai.com:443
  - chatgpt.com:443
  - api.anthropic.com:443
  - api.githubcopilot.com:443
  - generativelanguage.googleapis.com:443
  - openrouter.ai:443
base_urls: [OPENAI_BASE_URL, ANTHROPIC_BASE_URL]
base_url_settings:
  files: [~/.config/opencode/opencode.json, ~/.config/opencode/opencode.jsonc, ~/.config/opencode/config.json]
  keys: [provider.*.options.baseURL]
declined:
  - exec:tmux *
  # It downloads grammars to colour code with.
  - connect:github.com
login:
  variables:
    - ANTHROPIC_API_KEY
    - GEMINI_API_KEY
    - GOOGLE_GENERATIVE_AI_API_KEY
    - OPENAI_API_KEY
    - OPENCODE_API_KEY
    - OPENROUTER_API_KEY
  files: [~/.local/share/opencode/auth.json]
  settings:
    - ~/.config/opencode/config.json
    - ~/.config/opencode/opencode.json
    - ~/.config/opencode/opencode.jsonc
  providers: [anthropic, google, openai, opencode, opencode-go, openrouter]
  keys:
    - $PROVIDER.key
    - provider.$PROVIDER.options.apiKey
    - anthropic.access
    - anthropic.refresh
    - openai.access
    - openai.refresh
    - github-copilot.access
    - github-copilot.refresh
  issuers: ["auth.openai.com:443/oauth/token *"]
  hosts: ["api.github.com:443", "*.githubcopilot.com:443", "console.anthropic.com:443", "platform.claude.com:443"]
  project_files: [opencode.json, opencode.jsonc, .env]
shared: [~/.config/opencode, ~/.cache/opencode, ~/.local/share/opencode/snapshot, ~/.local/share/opencode/tool-output]
mcp_settings:
  files: [~/.config/opencode/opencode.json, ~/.config/opencode/opencode.jsonc, ~/.config/opencode/config.json, opencode.json, opencode.jsonc]
  keys: [mcp]
