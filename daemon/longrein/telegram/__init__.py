"""The Telegram transport: the only place that imports pyrogram."""
