"""What teaches the product: the lifecycle bench and the walkthroughs."""
