"""The two studies of the multiple-choice thesis. The main job imports nothing from here."""
