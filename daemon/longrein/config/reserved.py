"""The subcommands of `longrein`, whose names no plugin may take."""

# With the line that `longrein --help` shows, so that it need not import them.
CLI_COMMANDS = {
    "setup": "Connect a bot, pair it with you, and start the service.",
    "run": "Run the daemon in the foreground.",
    "chat": "Chat in this terminal, with no Telegram account.",
    "init": "Add the current folder as a project.",
    "login": "Log an engine in.",
    "attach": "Take a conversation over in this terminal.",
    "status": "Show what is running.",
    "doctor": "Check the installation, with a remedy for each failure.",
    "config": "Read and change the config.",
    "chat-id": "Find a Telegram chat's id.",
    "import": "Bring another bridge's config over.",
    "plugins": "List the installed plugins.",
    "service": "Install or remove the systemd unit.",
}
