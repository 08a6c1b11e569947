"""Pure functions that answer questions about a trace.

Two kinds of number appear throughout. An *index* picks one event. A *position* is a moment between
events: position N is the state after the first N events, so the event at index N leads to position
N + 1.
"""
