"""One module for each command. Each imports the library inside its command, so that start-up stays quick."""
