"""From flags and files to settings."""
