state:
  - ~/.claude
  - ~/.claude.json*
  - ~/.claude.lock
  - ~/.config/claude
  - ~/.local/state/claude
  - $XDG_RUNTIME_DIR/cc-socks
  - $CLAUDE_CONFIG_DIR
variables: [ANTHROPIC_*, CLAUDE_*, AWS_BEARER_TOKEN_BEDROCK]
hosts: ["api.anthropic.com:443", "claude.ai:443", "platform.claude.com:443"]
base_urls: [ANTHROPIC_BASE_URL]
unprompted: [--dangerously-skip-permissions]
# It replaces ~/.claude.json at each start, and Landlock cannot follow a replaced file.
relocate: {variable: CLAUDE_CONFIG_DIR, to: ~/.claude}
