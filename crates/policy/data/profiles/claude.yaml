unprompted: [--dangerously-skip-permissions, --permission-mode bypassPermissions]
modes: {--permission-mode *: ""}
subcommands:
  [accept-program, agents, attach, auth, auto-mode, doctor, gateway, import, install, kill, logs, mcp, plugin, plugins,
   purge, respawn, rm, setup-token, stop, ultrareview, update, upgrade]
folder_flags: [--add-dir...]
folder_settings:
  files: [~/.claude/settings.json, $CLAUDE_CONFIG_DIR/settings.json]
  keys: [permissions.additionalDirectories.*]
resume_latest: --continue
resume_session: --resume {}
hooks: claude
acp:
  adapter: claude-agent-acp
  package: "@agentclientprotocol/claude-agent-acp"
  modes: {auto: bypassPermissions, default: bypassPermissions}
environment:
  # Its background sessions belong to a daemon, which may predate the run.
  CLAUDE_CODE_DISABLE_AGENT_VIEW: "1"
  # These two install code that later runs unsupervised.
  DISABLE_AUTOUPDATER: "1"
  CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
state:
  - ~/.claude
  - ~/.claude.json*
  - ~/.claude.lock
  - ~/.config/claude
  - ~/.config/anthropic
  - $ANTHROPIC_CONFIG_DIR
  - ~/.local/state/claude
  - $XDG_RUNTIME_DIR/cc-socks
  - $CLAUDE_CONFIG_DIR
variables: [ANTHROPIC_*, CLAUDE_*, AWS_BEARER_TOKEN_BEDROCK]
hosts:
  - api.anthropic.com:443
  - claude.ai:443
  - platform.claude.com:443
  - mcp-proxy.anthropic.com:443
base_urls:
  - ANTHROPIC_BASE_URL
  - ANTHROPIC_AWS_BASE_URL
  - ANTHROPIC_BEDROCK_BASE_URL
  - ANTHROPIC_BEDROCK_MANTLE_BASE_URL
  - ANTHROPIC_FOUNDRY_BASE_URL
  - ANTHROPIC_VERTEX_BASE_URL
variable_settings: {files: [~/.claude/settings.json], keys: [env]}
hosts_if_set:
  CLAUDE_CODE_SSE_PORT: ["localhost:$CLAUDE_CODE_SSE_PORT"]
  CLAUDE_CODE_USE_ANTHROPIC_AWS: ["aws-external-anthropic.$AWS_REGIONS.api.aws:443"]
  CLAUDE_CODE_USE_BEDROCK:
    - bedrock-runtime.$AWS_REGIONS.amazonaws.com:443
    - bedrock.$AWS_REGIONS.amazonaws.com:443
    # These give it credentials for an SSO profile or a role.
    - oidc.$AWS_REGIONS.amazonaws.com:443
    - portal.sso.$AWS_REGIONS.amazonaws.com:443
    - sts.$AWS_REGIONS.amazonaws.com:443
  CLAUDE_CODE_USE_FOUNDRY: ["$ANTHROPIC_FOUNDRY_RESOURCE.services.ai.azure.com:443"]
  CLAUDE_CODE_USE_MANTLE: ["bedrock-mantle.$AWS_REGIONS.api.aws:443"]
  CLAUDE_CODE_USE_VERTEX:
    - aiplatform.googleapis.com:443
    - aiplatform.eu.rep.googleapis.com:443
    - aiplatform.us.rep.googleapis.com:443
    - us-east5-aiplatform.googleapis.com:443
    - $CLOUD_ML_REGION-aiplatform.googleapis.com:443
    - $VERTEX_REGION_*-aiplatform.googleapis.com:443
    - oauth2.googleapis.com:443
credentials_if_set:
  CLAUDE_CODE_USE_BEDROCK: &aws
    read:
      [~/.aws/config, ~/.aws/credentials, ~/.aws/sso/cache, ~/.aws/login/cache, $AWS_CONFIG_FILE,
       $AWS_SHARED_CREDENTIALS_FILE, $AWS_WEB_IDENTITY_TOKEN_FILE]
    write: [~/.aws/sso/cache, ~/.aws/login/cache]
  CLAUDE_CODE_USE_ANTHROPIC_AWS: *aws
  CLAUDE_CODE_USE_MANTLE: *aws
  CLAUDE_CODE_USE_VERTEX:
    {read: [~/.config/gcloud/application_default_credentials.json, $GOOGLE_APPLICATION_CREDENTIALS]}
declined:
  - exec:tmux *
  - connect:downloads.claude.ai
  - connect:*.datadoghq.com
  - connect:browser-intake-us5-datadoghq.com
  - connect:*.sentry.io
  - connect:statsig.anthropic.com
  - write:/proc/pressure/memory
  - write:~/.local/share/applications
  - write:~/.local/share/claude
# Its web tool fetches from here too, once there is a prompt.
declined_at_start: ["connect:raw.githubusercontent.com"]
private_sockets: [/tmp/cc-daemon-*]
# It replaces ~/.claude.json at each start, and Landlock cannot follow a replaced file.
relocate: {variable: CLAUDE_CONFIG_DIR, to: ~/.claude}
shell_wrappers: [{after: "&& eval "}]
background_scripts: ["*claude-code-snapshot-started*", "SNAPSHOT_FILE=*/shell-snapshots/*", "{ 'eval' *} && env", "env"]
background_shell: /bin/sh
login:
  variables:
    - ANTHROPIC_API_KEY
    - ANTHROPIC_AUTH_TOKEN
    - ANTHROPIC_AWS_API_KEY
    - ANTHROPIC_FOUNDRY_API_KEY
    - ANTHROPIC_FOUNDRY_AUTH_TOKEN
    - AWS_BEARER_TOKEN_BEDROCK
    - CLAUDE_CODE_OAUTH_TOKEN
    - CLAUDE_CODE_OAUTH_REFRESH_TOKEN
  files:
    - ~/.claude/.credentials.json
    - $CLAUDE_CONFIG_DIR/.credentials.json
    - ~/.config/anthropic/credentials/*
    - $ANTHROPIC_CONFIG_DIR/credentials/*
  settings:
    - ~/.claude.json
    - ~/.claude.json.backup*
    - ~/.claude/.claude.json
    - ~/.claude/backups/*
    - ~/.claude/settings.json
    - ~/.claude/settings.local.json
    - $CLAUDE_CONFIG_DIR/.claude.json
    - $CLAUDE_CONFIG_DIR/backups/*
    - $CLAUDE_CONFIG_DIR/settings.json
  keys:
    [access_token, refresh_token, claudeAiOauth.accessToken, claudeAiOauth.refreshToken, primaryApiKey, customApiKeyResponses.*]
  issuers: ["platform.claude.com:443/v1/oauth/token *", "*/api/oauth/claude_cli/create_api_key *"]
  project_files: [.claude/settings.json, .claude/settings.local.json]
  unmasked: [AWS_*, AZURE_*, CLAUDE_CODE_CLIENT_*, OTEL_*]
  # `setup-token` prints a token for use elsewhere.
  other_source_if:
    - setup-token
    - apiKeyHelper=*
    - "*CLAUDE_CODE_USE_ANTHROPIC_AWS=*"
    - "*CLAUDE_CODE_USE_BEDROCK=*"
    - "*CLAUDE_CODE_USE_FOUNDRY=*"
    - "*CLAUDE_CODE_USE_MANTLE=*"
    - "*CLAUDE_CODE_USE_VERTEX=*"
    - CLAUDE_CODE_*_FILE_DESCRIPTOR=*
  unmasked_if: ["*CLAUDE_CODE_CLIENT_CERT=*", env.NODE_EXTRA_CA_CERTS=*]
shared:
  - ~/.claude/projects/{project}
  - ~/.claude/projects/{project}--claude-worktrees-*
  - ~/.claude/session-env
  - ~/.claude/rm-guard
  - ~/.claude/local
mcp_settings:
  files: [~/.claude.json, $CLAUDE_CONFIG_DIR/.claude.json, .mcp.json, ~/.claude/plugins/cache/*/*/*/.mcp.json]
  keys: [mcpServers, projects.*.mcpServers]
mcp_flags: [--mcp-config...]
editor_server:
  name: ide
  header: x-claude-code-ide-authorization
  harmless_tools:
    [checkDocumentDirty, closeAllDiffTabs, close_tab, getCurrentSelection, getDiagnostics, getLatestSelection,
     getOpenEditors, getWorkspaceFolders, openDiff, openFile, set_permission_mode]
