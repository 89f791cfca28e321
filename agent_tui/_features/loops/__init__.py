"""Loop folders: a runner works on a scratch copy, lap by lap, until an independent gate passes or a bound is hit."""
