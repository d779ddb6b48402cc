"""Who does what, and where: the coordinator, its search cascade and ingestion."""
