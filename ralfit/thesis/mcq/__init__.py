"""How the make-up of a training set shapes accuracy and option bias."""
