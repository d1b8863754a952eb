"""The built-in tasks: a folder for each, with its readers, writers and command options."""
