"""Drive sandboxed coding agents from Telegram."""
