"""The main window: its pages, docks, menus and dialogs, and the code that starts it."""
