"""What is stored on disk. Every format carries a version and holds no pickle."""
