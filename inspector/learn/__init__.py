"""The parts that teach: the lifecycle bench and the guided walkthroughs."""
