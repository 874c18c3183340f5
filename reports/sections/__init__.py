"""The makers of the report's sections. `outline` puts them in order."""
