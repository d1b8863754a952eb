"""Text, tables, JSON, images and masks. Nothing here knows a task."""
