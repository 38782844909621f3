"""From files to tables and patches."""
