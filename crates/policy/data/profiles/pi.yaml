subcommands: [config, install, list, remove, uninstall, update]
resume_latest: --continue
hooks: pi
acp: {adapter: pi-acp, package: pi-acp}
environment:
  PI_SKIP_VERSION_CHECK: "1"
state: [~/.pi, $PI_CODING_AGENT_DIR]
variables:
  [PI_*, OPENAI_*, ANTHROPIC_*, AI_GATEWAY_API_KEY, CEREBRAS_API_KEY, DEEPSEEK_API_KEY, FIREWORKS_API_KEY,
   GEMINI_API_KEY, GROQ_API_KEY, KIMI_API_KEY, MINIMAX_API_KEY, MINIMAX_CN_API_KEY, MISTRAL_API_KEY,
   MOONSHOT_API_KEY, OPENCODE_API_KEY, OPENROUTER_API_KEY, XAI_API_KEY, XIAOMI_API_KEY, ZAI_API_KEY]
hosts:
  - api.openai.com:443
  - chatgpt.com:443
  - auth.openai.com:443
  - api.anthropic.com:443
  - platform.claude.com:443
  - generativelanguage.googleapis.com:443
  - openrouter.ai:443
  - "*.githubcopilot.com:443"
  - ai-gateway.vercel.sh:443
  - api.cerebras.ai:443
  - api.deepseek.com:443
  - api.fireworks.ai:443
  - api.groq.com:443
  - api.kimi.com:443
  - api.minimax.io:443
  - api.minimaxi.com:443
  - api.mistral.ai:443
  - api.moonshot.ai:443
  - api.moonshot.cn:443
  - api.x.ai:443
  - api.xiaomimimo.com:443
  - api.z.ai:443
  - opencode.ai:443
base_url_settings:
  files: [~/.pi/agent/models.json, $PI_CODING_AGENT_DIR/models.json]
  keys: [providers.*.baseUrl]
declined:
  - exec:tmux *
  - connect:pi.dev
declined_at_start:
  - exec:tmux *
  # It downloads fd and ripgrep where they are missing. Later it needs these hosts for a Copilot login.
  - connect:github.com
  - connect:api.github.com
background_shell: /bin/sh
login:
  variables:
    [ANTHROPIC_API_KEY, ANTHROPIC_OAUTH_TOKEN, OPENAI_API_KEY, AI_GATEWAY_API_KEY, CEREBRAS_API_KEY,
     DEEPSEEK_API_KEY, FIREWORKS_API_KEY, GEMINI_API_KEY, GROQ_API_KEY, KIMI_API_KEY, MINIMAX_API_KEY,
     MINIMAX_CN_API_KEY, MISTRAL_API_KEY, MOONSHOT_API_KEY, OPENCODE_API_KEY, OPENROUTER_API_KEY, XAI_API_KEY,
     XIAOMI_API_KEY, ZAI_API_KEY]
  files: [~/.pi/agent/auth.json, $PI_CODING_AGENT_DIR/auth.json]
  settings: [~/.pi/agent/models.json, $PI_CODING_AGENT_DIR/models.json]
  providers:
    [anthropic, cerebras, deepseek, fireworks, google, groq, kimi-coding, minimax, minimax-cn, mistral, moonshotai,
     moonshotai-cn, openai, openai-codex, opencode, opencode-go, openrouter, vercel-ai-gateway, xai, xiaomi, zai]
  keys: [$PROVIDER.key, $PROVIDER.access, $PROVIDER.refresh, providers.$PROVIDER.apiKey]
  requests:
    - POST github.com:443/login/device/code
    - POST github.com:443/login/oauth/access_token
    - GET api.github.com:443/copilot_internal/v2/token
  issuers: ["auth.openai.com:443/oauth/token *", "platform.claude.com:443/v1/oauth/token *"]
shared: [~/.pi/agent/git, ~/.pi/agent/npm]
