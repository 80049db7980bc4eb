"""Making an adapter offline, by behaviour cloning or DAgger."""
