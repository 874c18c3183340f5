"""Information theory: on tables, distributions, observations and fits. Everything inside is in nats."""
