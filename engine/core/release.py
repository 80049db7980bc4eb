"""The release's number. It stands here, and not in metadata, since a plain checkout has none."""

VERSION = "0.1.0"
