"""The Textual app. Outside text reaches the screen only as `lines`, which never pass through markup."""
