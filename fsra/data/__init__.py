"""Files to a Market: downloads, and readers of prices, statistics and news."""
