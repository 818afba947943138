"""Run notebooks through papermill, and publish what they wrote."""
