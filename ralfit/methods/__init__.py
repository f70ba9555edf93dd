"""The methods: each turns training questions into a policy."""
