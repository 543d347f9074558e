"""Plain data: cases, traces, trials, results, the keys of a suite file, and errors."""
