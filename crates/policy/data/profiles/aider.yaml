unprompted: [--yes-always, --yes]
resume_latest: --restore-chat-history
environment:
  AIDER_CHECK_UPDATE: "false"
state: [~/.aider]
variables:
  [AIDER_*, OPENAI_*, ANTHROPIC_*, GEMINI_API_KEY, OPENROUTER_API_KEY, DEEPSEEK_API_KEY, GROQ_API_KEY]
hosts:
  - api.openai.com:443
  - api.anthropic.com:443
  - generativelanguage.googleapis.com:443
  - openrouter.ai:443
  - api.deepseek.com:443
  - api.groq.com:443
base_urls:
  [OPENAI_API_BASE, OPENAI_BASE_URL, AIDER_OPENAI_API_BASE, ANTHROPIC_API_BASE, ANTHROPIC_BASE_URL, OLLAMA_API_BASE]
base_url_settings:
  files: [~/.aider.conf.yml]
  keys: [openai-api-base]
declined:
  - connect:raw.githubusercontent.com
  - connect:*.posthog.com
login:
  variables:
    - AIDER_ANTHROPIC_API_KEY
    - AIDER_OPENAI_API_KEY
    - ANTHROPIC_API_KEY
    - DEEPSEEK_API_KEY
    - GEMINI_API_KEY
    - GROQ_API_KEY
    - OPENAI_API_KEY
    - OPENROUTER_API_KEY
  files: [~/.aider/oauth-keys.env]
  settings: [~/.aider.conf.yml]
  keys: [anthropic-api-key, openai-api-key]
  issuers: ["openrouter.ai:443/api/v1/auth/keys *"]
  project_files: [.aider.conf.yml, .env]
