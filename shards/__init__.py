"""What one shard stores, and how it scores."""
