"""The subcommands: arguments in, library calls, text out."""
