state: [~/.config/opencode, ~/.local/share/opencode, ~/.local/state/opencode, ~/.cache/opencode]
variables: [OPENCODE_*, OPENAI_*, ANTHROPIC_*, GEMINI_API_KEY, OPENROUTER_API_KEY]
hosts:
  - opencode.ai:443
  - "*.opencode.ai:443"
  - models.dev:443
  - api.openai.com:443
  - api.anthropic.com:443
  - generativelanguage.googleapis.com:443
  - openrouter.ai:443
base_urls: [OPENAI_BASE_URL, ANTHROPIC_BASE_URL]
