"""Questions: readers, splits, multiple-choice variants and prompts."""
