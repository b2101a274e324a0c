"""The methods, each of which can be fitted by itself."""
