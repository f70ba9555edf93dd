"""The measurements of the multiple-choice study."""
