"""What is tested. Each kind of target is one module here, with a subclass of `Target`."""
