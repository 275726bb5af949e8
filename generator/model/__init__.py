"""What a study has learned: of its metrics, of its goal and of its jobs' lengths."""
