"""The tables and plots of the evidence."""
