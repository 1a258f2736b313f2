"""What the commands of the manual need around them: a provider, and files."""
