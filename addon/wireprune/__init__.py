"""wireprune lets a coding agent switch model mid-conversation. Its public surface is the command and the options."""
