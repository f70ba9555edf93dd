"""Text in, scores or text out: loading, chat templates and tokenising."""
