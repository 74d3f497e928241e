unprompted: [--yolo, -y, --approval-mode yolo]
modes: {--approval-mode *: ""}
subcommands: [auth, channel, extensions, hook, hooks, mcp, review]
folder_flags: [--include-directories..., --add-dir...]
folder_settings: {files: [~/.qwen/settings.json], keys: [context.includeDirectories.*]}
resume_latest: --continue
hooks: qwen
acp: {arguments: [--acp]}
state: [~/.qwen]
variables: [QWEN_*, OPENAI_*, DASHSCOPE_API_KEY, BAILIAN_*_PLAN_API_KEY]
hosts:
  - dashscope.aliyuncs.com:443
  - "*.dashscope.aliyuncs.com:443"
  - dashscope-intl.aliyuncs.com:443
  - dashscope-us.aliyuncs.com:443
  - token-plan.cn-beijing.maas.aliyuncs.com:443
  - chat.qwen.ai:443
  - portal.qwen.ai:443
base_urls: [OPENAI_BASE_URL]
base_url_settings:
  files: [~/.qwen/settings.json]
  keys: [security.auth.baseUrl, modelProviders.*.*.baseUrl]
declined:
  - exec:tmux *
  - connect:*.rum.aliyuncs.com
background_shell: /bin/sh
background_scripts: ["git rev-parse *", "git log -1 --pretty=%P *", "git diff --find-renames --*"]
login:
  variables: [BAILIAN_CODING_PLAN_API_KEY, BAILIAN_TOKEN_PLAN_API_KEY, DASHSCOPE_API_KEY, OPENAI_API_KEY, QWEN_API_KEY]
  files: [~/.qwen/oauth_creds.json]
  settings: [~/.qwen/settings.json]
  keys: [access_token, refresh_token, id_token, security.auth.apiKey]
  issuers: ["chat.qwen.ai:443/api/v1/oauth2/token *"]
  keyring: [qwen-code-oauth]
  project_files: [.env, .qwen/.env, .qwen/settings.json]
shared: [~/.qwen/history]
mcp_settings:
  files: [~/.qwen/settings.json, .qwen/settings.json, ~/.qwen/extensions/*/qwen-extension.json]
  keys: [mcpServers]
mcp_flags: [--mcp-config]
