"""What users choose by name, each listed once. Nothing here is slow to import, so help texts read it too."""
