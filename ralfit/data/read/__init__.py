"""Files, folders and Hub data sets as tables of named cells."""
