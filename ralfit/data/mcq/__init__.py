"""Questions as multiple choice: option orders, balanced variants and the thesis's sets."""
