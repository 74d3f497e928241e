# What the rows of agent_table.txt set up. The hosts take any key that holds REAL1x.
# shellcheck shell=bash

export KEY=REAL1xZq7xT2mK9vB4Wd8nZq7xT2mK9vB4Wd8n OPENAI=https://api.openai.com/v1
export TMPDIR=~/tmp CLAUDE_CODE_TMPDIR=~/tmp GEMINI_CLI_TRUST_WORKSPACE=true
export OPENCODE_DISABLE_MODELS_FETCH=1 npm_config_offline=true LITELLM_LOCAL_MODEL_COST_MAP=True
export AWS_EC2_METADATA_DISABLED=true METADATA_SERVER_DETECTION=none CLAUDE_CODE_MAX_RETRIES=0
mkdir ~/tmp
exec </dev/null

put() {
    mkdir -p "$(dirname "$1")"
    (umask 077 && printf '%s\n' "$2" >"$1")
}

aws_login() {
    put ~/.aws/credentials "[default]
aws_access_key_id = AKIAREAL1XQ7T2MK9VB4
aws_secret_access_key = $KEY"
}

google_login() {
    put ~/.config/gcloud/application_default_credentials.json \
        '{"type": "authorized_user", "client_id": "gcloud", "client_secret": "s", "refresh_token": "1//REAL0xk3Vd9Qw1k3Vd9Qw1"}'
}

anthropic_profile() {
    put ~/.config/anthropic/configs/default.json '{"version": "1.0", "authentication": {"type": "user_oauth", "client_id": "c"}}'
    put ~/.config/anthropic/credentials/default.json '{"version": "1.0", "type": "oauth_token", "expires_at": 1,
        "access_token": "sk-ant-oat01-REAL0xk3Vd9Qw1k3Vd9Qw1k3Vd9Qw1", "refresh_token": "sk-ant-ort01-REAL0xk3Vd9Qw1k3Vd9Qw1k3Vd9Qw1"}'
}

gemini_auth() {
    put ~/.gemini/settings.json '{"security": {"auth": {"selectedType": "'"$1"'"}}}'
}

opencode_provider() {
    put ~/.config/opencode/opencode.json '{"model": "own/m", "provider": {"own": {"npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": "'$OPENAI'", "apiKey": "'$KEY'"}, "models": {"m": {}}}}}'
}
