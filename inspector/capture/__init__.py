"""Starts the processes that are recorded, follows their recordings, and bounds what is kept."""
