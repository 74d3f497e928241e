state: [~/.codex, $CODEX_HOME]
variables: [OPENAI_*, CODEX_*]
hosts: ["api.openai.com:443", "chatgpt.com:443", "auth.openai.com:443"]
base_urls: [OPENAI_BASE_URL]
unprompted: [--sandbox danger-full-access, --dangerously-bypass-approvals-and-sandbox, --yolo]
note: its own sandbox needs mounts, which a run cannot make
# A daemon from before the run would carry out its commands unsupervised.
private_sockets: [~/.codex, $CODEX_HOME]
