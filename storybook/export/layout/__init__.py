"""Page layout shared by the export formats."""
