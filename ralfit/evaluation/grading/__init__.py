"""One grade for each written answer, from its words alone: no model and no key."""

from ralfit.evaluation.grading.declines import is_decline
from ralfit.evaluation.grading.grader import Grade, grade, too_long_to_match
from ralfit.evaluation.grading.languages import knows_declines, language_is_english

__all__ = ["Grade", "grade", "is_decline", "knows_declines", "language_is_english", "too_long_to_match"]
