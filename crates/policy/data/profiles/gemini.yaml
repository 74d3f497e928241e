unprompted: [--yolo, -y, --approval-mode yolo]
modes: {--approval-mode *: ""}
subcommands: [extension, extensions, gemma, hook, hooks, mcp, models, skill, skills]
folder_flags: [--include-directories]
folder_settings:
  files: [~/.gemini/settings.json, $GEMINI_CLI_HOME/.gemini/settings.json]
  keys: [context.includeDirectories.*]
resume_latest: --resume latest
acp: {arguments: [--acp]}
state: [~/.gemini, $GEMINI_CLI_HOME/.gemini]
variables: [GEMINI_*, GOOGLE_API_KEY]
hosts:
  - generativelanguage.googleapis.com:443
  - cloudcode-pa.googleapis.com:443
  - oauth2.googleapis.com:443
base_urls: [GOOGLE_GEMINI_BASE_URL, GOOGLE_VERTEX_BASE_URL, CODE_ASSIST_ENDPOINT]
hosts_if_set:
  GOOGLE_GENAI_USE_VERTEXAI:
    - aiplatform.googleapis.com:443
    - aiplatform.eu.rep.googleapis.com:443
    - aiplatform.us.rep.googleapis.com:443
    - $GOOGLE_CLOUD_LOCATION-aiplatform.googleapis.com:443
credentials_if_set:
  GOOGLE_GENAI_USE_VERTEXAI:
    {read: [~/.config/gcloud/application_default_credentials.json, $GOOGLE_APPLICATION_CREDENTIALS]}
declined:
  - exec:tmux *
  - connect:play.googleapis.com
  # It looks up the user's address there. The same host takes uploads to Drive and Cloud Storage.
  - connect:www.googleapis.com
background_shell: /bin/sh
shell_wrappers: [{after: "_bgpids_file\"' EXIT\n", before: "\n)"}, {after: "(\n", before: "\n)"}]
background_scripts: ["ps -o comm= -p $PPID"]
login:
  variables: [GEMINI_API_KEY, GOOGLE_API_KEY]
  files: [~/.gemini/oauth_creds.json, $GEMINI_CLI_HOME/.gemini/oauth_creds.json]
  settings: [~/.gemini/settings.json, $GEMINI_CLI_HOME/.gemini/settings.json]
  keys: [access_token, refresh_token, id_token]
  # The same endpoint logs in to MCP servers, under their own client ids.
  issuers: ["oauth2.googleapis.com:443/token 681255809395-*"]
  hosts: ["www.googleapis.com:443"]
  keyring: [gemini-cli-api-key, gemini-cli-extension-integrity, gemini-cli-oauth]
  project_files: [.env, .gemini/.env]
  other_source_if:
    - GOOGLE_GENAI_USE_VERTEXAI=*
    - GOOGLE_APPLICATION_CREDENTIALS=*
    - GOOGLE_CLOUD_ACCESS_TOKEN=*
    - security.auth.selectedType=vertex-ai
    - security.auth.selectedType=compute-default-credentials
  unmasked_if: [GEMINI_FORCE_ENCRYPTED_FILE_STORAGE=true]
shared: [~/.gemini/history]
mcp_settings:
  files: [~/.gemini/settings.json, .gemini/settings.json, ~/.gemini/extensions/*/gemini-extension.json]
  keys: [mcpServers]
