"""What keeps a study from harming the project that it runs on."""
