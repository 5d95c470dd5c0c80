"""What is tested. Each kind of target has a folder here, with a subclass of `Target`."""
