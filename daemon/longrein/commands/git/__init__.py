"""What the commands of a branch's life share: git's part, in bash scripts, and its wording."""
