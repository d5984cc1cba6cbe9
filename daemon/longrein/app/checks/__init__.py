"""What `longrein doctor` checks. Each check yields its findings, or raises `UserError`."""
