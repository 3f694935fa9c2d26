"""The keys that the stand-ins accept."""

KEY = "test-key-0123456789"
VARIABLES = {
    "VOCALEVAL_API_KEY": KEY,
    "VOCALEVAL_JUDGE_API_KEY": KEY,
    "MODAL_PROXY_TOKEN_ID": "wk-test-id",
    "MODAL_PROXY_TOKEN_SECRET": KEY,
}
