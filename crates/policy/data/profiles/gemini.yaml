state: [~/.gemini]
variables: [GEMINI_*, GOOGLE_API_KEY]
hosts:
  - generativelanguage.googleapis.com:443
  - cloudcode-pa.googleapis.com:443
  - oauth2.googleapis.com:443
base_urls: [GOOGLE_GEMINI_BASE_URL]
unprompted: [--yolo, -y, --approval-mode yolo]
