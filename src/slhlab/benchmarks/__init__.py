"""The measurements behind `slhlab bench`."""
