"""Views of the document. They share one time axis, cursor and selection."""
