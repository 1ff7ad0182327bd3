"""The work that each real program is given. It depends only on trial.py."""
