"""What a method does to a model."""
