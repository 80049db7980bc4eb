"""A generated refund desk, whose agent calls tools."""
