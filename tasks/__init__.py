"""One Prefect task per stage: read artifacts, call the library, write one artifact."""
