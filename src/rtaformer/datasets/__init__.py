"""Making, importing and checking data sets."""
