"""The contents of the window's tabs and docks. A new view goes here."""
