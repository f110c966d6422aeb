"""Function classes, each with its best loss in hindsight."""
