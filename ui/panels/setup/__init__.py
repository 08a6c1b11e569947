"""The set-up panel. Its form is built from what each runtime declares."""
